//! What a pool does with a lookup: pin the frame's header, check its page, and unpin.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

use buftable::FrameId;

use super::input::{Input, Tag};
use super::operations::Calls;

/// A cache line, as in PostgreSQL.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Header {
    pins: AtomicU32,
    tag: Tag,
}

/// The header of each frame.
#[derive(Debug)]
pub struct Headers(Vec<Header>);

impl Headers {
    pub fn new(input: &Input) -> Self {
        let mut headers: Vec<Header> = (0..input.frames).map(|_| Header::default()).collect();
        input.loaded.iter().for_each(|&(tag, frame)| headers[frame.get() as usize].tag = tag);
        Self(headers)
    }

    pub fn behind<C>(&self, table: C) -> Pinning<'_, C> {
        Pinning { table, headers: &self.0 }
    }
}

/// A table whose lookups go on to the header.
pub struct Pinning<'a, C> {
    table: C,
    headers: &'a [Header],
}

impl<C: Calls<Key = Tag>> Calls for Pinning<'_, C> {
    type Key = Tag;

    #[inline(always)]
    fn lookup(&self, tag: &Tag) -> Option<FrameId> {
        let frame = self.table.lookup(tag)?;
        let header = &self.headers[frame.get() as usize];
        // A pin acquires, and its end releases, as in a pool that does reuse its frames.
        header.pins.fetch_add(1, Acquire);
        let holds_page = header.tag == *tag;
        header.pins.fetch_sub(1, Release);
        holds_page.then_some(frame)
    }

    fn insert(&mut self, tag: &Tag, frame: FrameId) -> bool {
        self.table.insert(tag, frame)
    }

    fn remove(&mut self, tag: &Tag, frame: FrameId) -> bool {
        self.table.remove(tag, frame)
    }
}
