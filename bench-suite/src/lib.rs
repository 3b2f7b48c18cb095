//! Measures the arms of the dbparts crates side by side.
//!
//! The [`suites`] are written against the [`harness`], and [`main`] is the command.
//!
//! Invariants:
//! - Declaring a case costs nothing: its input is built by the first run that needs it, and freed
//!   after the last case that holds it.
//! - A ratio compares runs of the same round, also between two cases. Nothing else of ours runs
//!   meanwhile, not even a thread that draws the progress bar.
//! - Every arm of a case gets the same cores, the same size of page and an empty heap.
//! - A case with a wrong answer reports no figures, and makes the command fail.
//! - Scratch data is removed on success, failure, panic and Ctrl-C.

mod cli;
mod command;
pub mod harness;
mod machine;
mod progress;
mod report;
mod rounds;
mod select;
mod stats;
pub mod suites;

pub use command::{main, run};

#[cfg(doctest)]
#[doc = include_str!("../../docs/contributing.md")]
struct ContributingGuide;
