//! The libraries and the `hashidx` program on other systems: linted for each, and tested under
//! emulation.

mod toolchain;

use std::env;
use std::process::Command;

use crate::cargo::{self, run, run_tests};
use crate::{CRATES, Result};

const LINTED: [&str; 3] =
    ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "aarch64-unknown-linux-gnu"];

/// Of qemu and of Wine, as in Debian 13. In Debian 12, qemu crashes if a forked child starts a
/// thread, and Wine lacks calls that the standard library makes.
const EMULATOR_VERSION_MIN: u32 = 10;

/// The tests of what Windows does and Wine 10 does not.
const BEYOND_WINE: [&str; 3] = [
    // Its rename ignores the flag for POSIX semantics.
    "an_open_file_outlives_its_name",
    // Its `GetFinalPathNameByHandleW` has no room for such a path.
    "a_path_can_be_longer_than_260_characters",
    // It keeps access lists as Unix modes, which files do not inherit.
    "a_directory_that_is_made_private_passes_that_on_to_its_files",
];

pub fn lint() -> Result {
    let args = format!("clippy --locked {} --all-targets --all-features", packages());
    let mut clippy = toolchain::command(&args, &LINTED)?;
    // The benchmarks' harness has some C. Nothing is linked, so that need not be compiled.
    clippy.env("TARGET_CC", "true").env("TARGET_AR", cargo::root().join("xtask/empty-lib"));
    run(clippy.args(["--", "--deny", "warnings"]))
}

/// Runs the tests for aarch64 Linux.
pub fn qemu() -> Result {
    check_emulator("qemu-aarch64", "qemu-user qemu-user-binfmt")?;
    version_of("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross")?;
    let mut tests = tests("aarch64-unknown-linux-gnu", "aarch64-linux-gnu-gcc", "qemu-aarch64")?;
    // In the environment, it also reaches the processes that tests start.
    let libraries = env::var_os("QEMU_LD_PREFIX").unwrap_or("/usr/aarch64-linux-gnu".into());
    run_tests(tests.env("QEMU_LD_PREFIX", libraries))
}

/// Runs the tests for Windows.
pub fn wine() -> Result {
    check_emulator("wine", "wine wine64")?;
    version_of("x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64")?;
    let mut tests = tests("x86_64-pc-windows-gnu", "x86_64-w64-mingw32-gcc", "wine")?;
    tests.arg("--").args(BEYOND_WINE.map(|test| format!("--skip={test}")));
    run_tests(tests.env("WINEPREFIX", cargo::cache_dir()?.join("wine")).env("WINEDEBUG", "-all"))
}

fn packages() -> String {
    CRATES.map(|name| format!("--package dbparts-{name}")).join(" ")
}

fn tests(target: &str, linker: &str, runner: &str) -> Result<Command> {
    let args = format!("test --locked --no-fail-fast {} --tests", packages());
    let mut command = toolchain::command(&args, &[target])?;
    let prefix = format!("CARGO_TARGET_{}", target.to_uppercase().replace('-', "_"));
    command.env(format!("{prefix}_LINKER"), linker).env(format!("{prefix}_RUNNER"), runner);
    Ok(command)
}

fn version_of(program: &str, debian_packages: &str) -> Result<String> {
    cargo::output(Command::new(program).arg("--version")).map_err(|error| {
        format!("cannot run {program}: {error}. On Debian, install {debian_packages}").into()
    })
}

fn check_emulator(program: &str, debian_packages: &str) -> Result {
    let version = version_of(program, debian_packages)?;
    let major = version.split([' ', '-']).find_map(|word| word.split_once('.')?.0.parse().ok());
    if major.is_some_and(|major: u32| major >= EMULATOR_VERSION_MIN) {
        return Ok(());
    }
    let found = version.lines().next().unwrap_or_default();
    Err(format!("this step needs {program} {EMULATOR_VERSION_MIN} or later, not {found}").into())
}
