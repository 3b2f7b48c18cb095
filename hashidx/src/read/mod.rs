//! Reading. A reader holds the bucket's primary page shared, and at most two more of its pages.
//!
//! It copies its answer, releases the bucket, and waits until the pages that it read are as durable
//! as its handle asks. It never reads again, so writers can neither starve it nor wait for it.

mod cursor;
mod get;
mod streams;

pub(crate) use cursor::{Cursor, ListCursor, StreamSource};
pub(crate) use get::{Buffer, get, get_many};
pub use streams::{Scan, Values};
