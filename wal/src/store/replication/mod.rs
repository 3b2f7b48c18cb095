//! Copies of a running store: backups, and standbys that follow its log.

mod backup;
mod ship;
mod standby;

pub use backup::backup;
pub use ship::LogStream;
pub use standby::Following;
