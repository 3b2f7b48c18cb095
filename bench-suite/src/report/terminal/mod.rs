//! The report for the terminal.

pub mod cases;
mod overview;

pub use self::overview::{peer_names, peers, preamble, summary};
