//! The short run of the soak test.

use crate::{Result, cargo};

/// The short run is an ignored test, so that it reuses the build of the `test` step. Running the
/// package alone would choose other features, and build its dependencies again.
pub fn check() -> Result {
    cargo::run_tests(&mut cargo::command(
        "test --locked --workspace --test soak -- --ignored --show-output",
    ))
}
