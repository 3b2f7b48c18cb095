//! Files and directories on Windows.

mod dir;
mod dir_lock;
mod file;
mod overlapped;
mod security;
mod win32;

pub use dir::Dir;
pub use file::{read_at, sync, try_lock, unlock, write_at};
