//! What a store writes to its disk and sends to a standby. `docs/formats.md` describes the bytes.

mod control;
mod control_file;
mod directory;
mod encoder;
mod file;
mod free_pages;
pub mod image;
mod long;
mod record;
pub mod stream;
mod timelines;
pub mod wire;

pub use control::{Checkpoint, Control, State, VersionsDigest};
pub use control_file::ControlFile;
pub use directory::{CONTROL_NAMES, Contents, Dir, data_name, versions_name};
pub use encoder::{CHECK_BYTES_MAX, EditHead, Encoder, put_check};
pub use file::{FileEntry, Logging, Tally, check_name};
pub use free_pages::FreePages;
pub use long::{Joined, Long};
pub use record::{Action, Basis, CHECKPOINT_MARKER, Edit, FileOp, Item, Items, Record, write_fits};
pub use timelines::Timelines;
pub use wire::Malformed;
