//! Measures the arms of the dbparts crates side by side.

use std::process::ExitCode;

fn main() -> ExitCode {
    dbparts_bench::main(dbparts_bench::suites::ALL)
}
