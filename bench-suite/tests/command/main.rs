//! The command as a user meets it, on suites whose figures are known in advance.

mod chart;
mod cleanup;
mod compare;
mod fairness;
mod fakes;
mod options;
mod page;
mod peers;
mod process;
mod report;
mod summary;
mod turns;
