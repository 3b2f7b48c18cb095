//! The working memory of a change. Each thread keeps its last, so that commits do not allocate.

use std::cell::Cell;

use ahash::RandomState;
use hashbrown::HashMap;
use pagecache::PageId;
use scopeguard::ScopeGuard;

use super::marks::Marks;
use super::staged::{Delta, Held, Slot, Staged};
use crate::store::error::StoreError;

/// A thread keeps no buffer that has grown past this.
const KEPT_BYTES_MAX: usize = 1 << 20;

#[derive(Default)]
pub struct Buffers {
    pub staged: Vec<Staged>,
    pub bytes: Vec<u8>,
    pub record: Vec<u8>,
    /// The pages that are in the next commit.
    pub in_commit: Vec<Held>,
    pub marks: Marks,
    /// The first mistake in staging, which the commit reports.
    pub mistake: Option<Box<StoreError>>,
    /// The number of latches ever taken with these buffers.
    pub latched: u64,
    pub free_slots: Vec<u32>,
    /// The slot of each held page. Empty until there are too many to search.
    pub index: HashMap<PageId, u32, RandomState>,
    /// The memory of the lists that borrow from a store, while no change has it.
    pub spare: Option<(Vec<Option<Slot<'static>>>, Vec<Delta<'static>>)>,
    next_spare: Option<Box<Buffers>>,
}

impl Buffers {
    #[inline]
    pub fn clear_staged(&mut self) {
        self.staged.clear();
        self.bytes.clear();
        self.in_commit.clear();
        self.marks.clear();
        self.mistake = None;
    }
}

thread_local! {
    /// A list of as many as the thread has had changes at once.
    static SPARE: Cell<Option<Box<Buffers>>> = const { Cell::new(None) };
}

/// [`Buffers`] that go back to their thread when they are dropped.
pub type Reused = ScopeGuard<Box<Buffers>, fn(Box<Buffers>)>;

#[inline]
pub fn reuse() -> Reused {
    let spare = SPARE.try_with(|spare| {
        let mut first = spare.take()?;
        spare.set(first.next_spare.take());
        Some(first)
    });
    scopeguard::guard(spare.ok().flatten().unwrap_or_else(new_buffers), give_back)
}

#[cold]
fn new_buffers() -> Box<Buffers> {
    Box::default()
}

fn give_back(mut buffers: Box<Buffers>) {
    let deltas = buffers.spare.as_ref().map_or(0, |spare| spare.1.capacity() * size_of::<Delta>());
    if buffers.record.capacity() | buffers.bytes.capacity() | deltas > KEPT_BYTES_MAX {
        return;
    }
    buffers.clear_staged();
    buffers.free_slots.clear();
    buffers.index.clear();
    // This fails only while the thread ends, and then the memory is simply freed.
    _ = SPARE.try_with(|spare| {
        buffers.next_spare = spare.take();
        spare.set(Some(buffers));
    });
}
