name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CARGO_TERM_COLOR: always
  # The crates' rust-version. A newer compiler brings new warnings, which are errors here.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  step:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        step: [fmt, imports, clippy, doc, alone, test, soak, fuzz, loom, portable, peers, cross, dist, datafusion]
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.step }}
          cache-directories: ~/.cache/dbparts
      - run: .ci/run --step ${{ matrix.step }}

  arm:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        arm: [baseline, patched, tuned]
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run --arm ${{ matrix.arm }}

  # The libraries and the hashidx program. The other packages are for Linux.
  system:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest, ubuntu-24.04-arm]
    defaults:
      run:
        shell: bash
    env:
      CARGO_PROFILE_DEV_DEBUG: "false"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: Swatinem/rust-cache@v2
      - run: >
          cargo test --locked --no-fail-fast
          -p dbparts-pagecache -p dbparts-buftable -p dbparts-lockmgr
          -p dbparts-wal -p dbparts-hashidx -p dbparts-hashjoin

  # All arms on one machine, so that their ratios mean something.
  bench:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run --step release
      - run: .ci/run --step bench
      # A run with a failed case has a report too, which names the case.
      - if: ${{ !cancelled() && hashFiles('target/bench/summary.md') != '' }}
        run: cat target/bench/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: benchmark-report
          path: target/bench
