//! The old versions of pages that open snapshots still need.
//!
//! A snapshot *pins* each of its files behind the closed gate. From then on a commit first keeps the
//! bytes of a page that it is the first to change. A reader takes the kept version if there is one,
//! and else the page itself.

mod history;
#[cfg(all(test, dbparts_loom))]
mod loom_models;
mod pin;
mod vault;

pub use history::Need;
pub use pin::{FileHistory, Pin, Revision, Shape};
pub use vault::{Kept, Lease, Vault};
