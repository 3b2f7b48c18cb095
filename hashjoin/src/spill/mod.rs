//! Rows on disk: partitions as chains of checksummed blocks in files without a name.

mod file;
mod partitioner;
mod partitions;

pub use file::MatchFlags;
pub use partitioner::Partitioner;
pub use partitions::{HOT_PARTITION, Partition, Partitions};
