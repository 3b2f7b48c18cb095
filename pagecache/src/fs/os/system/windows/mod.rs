//! Files and directories on Windows.

mod dir;
mod dir_lock;
mod file;
mod overlapped;
mod patience;
mod security;
mod size;
mod win32;

pub use dir::Dir;
pub use file::{read_at, sync, try_lock, unlock, write_at};
pub use size::{fill_holes, set_size};
