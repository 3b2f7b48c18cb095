//! What the store needs to know of an index: how its ops apply, and which pages are fixed.

use pagecache::{Body, PageNo};
use wal::{BadOp, Redo};

use crate::format::{Malformed, is_fixed, ops};
use crate::v1;

#[derive(Debug)]
pub(crate) struct IndexRedo;

impl Redo for IndexRedo {
    fn apply(&self, op: &[u8], page: &mut Body, source: Option<&Body>) -> Result<(), BadOp> {
        let applied = match v1::ops::name(op) {
            None => ops::apply(op, page, source),
            Some(_) => v1::ops::apply(op, page, source),
        };
        applied.map_err(|Malformed(problem)| BadOp::new(problem))
    }

    fn is_fixed(&self, page: PageNo) -> bool {
        is_fixed(page)
    }

    fn prefetch(&self, op: &[u8], page: &Body) {
        ops::prefetch(op, page);
    }

    fn name(&self, op: &[u8]) -> &'static str {
        ops::name(op).or(v1::ops::name(op)).unwrap_or("unknown")
    }
}
