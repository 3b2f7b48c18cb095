//! Files and directories on any Unix.

mod dir;
mod file;

pub use dir::Dir;
pub use file::{read_at, sync, try_lock, unlock, write_at};
