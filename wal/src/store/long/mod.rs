//! Long changes: any number of records that count together or not at all.
//!
//! A file *joins* with a record of its length, tallies and free pages, and is pinned there. Others
//! see that *base* until the change ends. The first record to change a page after the join has its
//! image or finds it free, so the log from the first join on can undo all of it, and is kept.
//!
//! A rollback puts the pages back without logging them, and then logs one byte. So it needs no disk
//! space. It can be repeated: recovery does it again for that record, or if there is none.

mod dependants;
mod files;
mod undo;

pub use files::LongFiles;
pub use undo::{Images, resume};
