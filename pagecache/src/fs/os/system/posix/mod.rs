//! Files and directories on any Unix.

mod dir;
mod file;

pub use dir::Dir;
pub use file::{fill_holes, read_at, set_size, sync, try_lock, unlock, write_at};
