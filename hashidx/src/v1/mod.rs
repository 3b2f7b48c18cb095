//! All that is known of format version 1: reading it, replaying its log, and upgrading it.
//!
//! Its chain pages and directory are those of version 2. It differs in keeping free pages in bitmaps
//! of its own, and a key's many values in a list of pages.

mod bitmap;
mod list;
mod list_page;
pub(crate) mod ops;
mod upgrade;

pub(crate) use bitmap::free_pages;
pub(crate) use list::{ListCursor, ListStub};
pub(crate) use list_page::ListPage;
pub(crate) use upgrade::{stage_emptying, upgrade, upgrade_keys};
