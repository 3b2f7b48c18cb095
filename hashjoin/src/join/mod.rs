//! The life of a join, for any [`Format`](crate::Format): build, link, probe, and emit what
//! remains.

#[cfg(feature = "arrow")]
mod arrow;
mod builder;
#[cfg(test)]
mod collision_tests;
mod contents;
mod cross;
mod debug;
mod gathered;
mod linker;
mod matcher;
mod partition;
mod pass;
mod picks;
mod plain;
mod planned;
mod prober;
mod remainder;
mod resident;
mod rounds;
mod run;
mod step;
mod table;
mod team;

pub use builder::Builder;
pub use linker::Linker;
pub use planned::Join;
pub use prober::Prober;
pub use remainder::Remainder;
pub use step::Step;
pub use table::{KeyFilter, Table};
