//! Measures the arms of the dbparts crates side by side.

use std::process::ExitCode;

fn main() -> ExitCode {
    dbparts_bench::run(std::env::args_os(), dbparts_bench::suites::ALL)
}
