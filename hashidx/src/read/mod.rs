//! Reading. A reader holds the bucket's primary page shared, and at most two more pages.
//!
//! It copies its answer, releases the bucket, and waits until the pages that it read are as durable
//! as its handle asks. It never reads again, so writers can neither starve it nor wait for it.

mod chunk;
mod cursor;
mod get;
mod group;
mod many;
mod overlay;
mod reader;
mod sample;
mod search;
mod streams;
mod view;

pub(crate) use cursor::Cursor;
pub(crate) use overlay::{KeyDelta, Multiset, Overlay};
pub use reader::ValueReader;
pub use streams::{Scan, Values};
pub(crate) use view::{IndexView, OwnedView, Seen};
