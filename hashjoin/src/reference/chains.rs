//! A chained table while rows are being linked into it.

use std::sync::Arc;
// Relaxed throughout: no link is followed until every writer has submitted its chunks, through a
// mutex. `is_shared` is set before a second writer exists, and the way to its thread orders that.
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use pagecache::memory::prefetch;
use parking_lot::Mutex;

use super::Chaining;
use crate::extent::Extent;
use crate::hash::Mixer;

const BUCKETS_MIN: usize = 1024;
const CHUNK_BYTES: usize = 32 << 10;
const CHUNK_ROWS: usize = CHUNK_BYTES / size_of::<Row>();
/// A link is a chunk's number, counted from one, over this many bits of position in the chunk.
pub const POSITION_BITS: u32 = 10;

/// The most memory that a table takes whatever its rows, and for each row.
pub const COST: (usize, usize) =
    (CHUNK_BYTES + 8 * BUCKETS_MIN + (4 << 10), size_of::<Row>() + 16 + 3);

#[derive(Debug)]
#[repr(C)]
pub struct Row {
    pub next: u64,
    pub hash: u32,
    /// Where PostgreSQL has a tuple's header, so that rows lie as far apart as they do there.
    /// It leaves no padding, which would make the compiler assemble each row on the stack and stall.
    header: [u32; 5],
    pub word: u64,
    pub value: u64,
}
static_assertions::const_assert_eq!(size_of::<Row>(), 48);
static_assertions::const_assert!(CHUNK_ROWS <= 1 << POSITION_BITS);

#[derive(Debug, Default)]
pub struct Chunk {
    /// The link to its first row.
    pub first: u64,
    pub rows: Vec<Row>,
}

#[inline]
pub fn hash(mixer: Mixer, word: u64) -> u32 {
    (mixer.mix(word) >> 32) as u32
}

#[derive(Debug)]
pub struct Chains {
    pub(super) heads: Box<[AtomicU64]>,
    pub(super) chunks: Mutex<Vec<Chunk>>,
    pub(super) mixer: Mixer,
    /// As it was asked for, whatever the size.
    pub(super) asked: Chaining,
    chaining: Chaining,
    chunks_begun: AtomicU64,
    is_shared: AtomicBool,
}

impl Chains {
    pub fn new(asked: Chaining, rows: usize, mixer: Mixer) -> Self {
        let buckets = rows.next_power_of_two().max(BUCKETS_MIN);
        Self {
            heads: (0..buckets).map(|_| AtomicU64::new(0)).collect(),
            chunks: Mutex::default(),
            mixer,
            asked,
            chaining: if buckets >= asked.buckets_min { asked } else { Chaining::AT_ONCE },
            chunks_begun: AtomicU64::new(0),
            is_shared: AtomicBool::new(false),
        }
    }

    /// From now on several threads may link, so heads are swapped atomically.
    pub fn share(&self) {
        self.is_shared.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    #[inline]
    pub(super) fn head(&self, hash: u32) -> &AtomicU64 {
        &self.heads[hash as usize & (self.heads.len() - 1)]
    }

    /// Queues the row at `at`, the newest, and links what is due. The queue starts at `linked`.
    #[inline]
    pub(super) fn queue(&self, chunk: &mut Chunk, at: usize, linked: &mut usize) {
        let Chaining { queue_rows, kept_rows, prefetch: prefetches, .. } = self.chaining;
        if queue_rows == 1 && !prefetches {
            self.link(&mut chunk.rows[at], chunk.first + at as u64, self.is_shared());
            *linked = at + 1;
            return;
        }
        if prefetches {
            prefetch(self.head(chunk.rows[at].hash));
        }
        if at + 1 - *linked >= queue_rows {
            self.drain(chunk, at + 1 - kept_rows, linked);
        }
    }

    /// Links the queued rows before `end`.
    #[inline]
    pub(super) fn drain(&self, chunk: &mut Chunk, end: usize, linked: &mut usize) {
        let is_shared = self.is_shared();
        for (link, row) in (chunk.first + *linked as u64..).zip(&mut chunk.rows[*linked..end]) {
            self.link(row, link, is_shared);
        }
        *linked = end;
    }

    #[inline]
    fn link(&self, row: &mut Row, link: u64, is_shared: bool) {
        let head = self.head(row.hash);
        row.next = head.load(Relaxed);
        if !is_shared {
            return head.store(link, Relaxed);
        }
        while let Err(first) = head.compare_exchange_weak(row.next, link, Relaxed, Relaxed) {
            row.next = first;
        }
    }
}

/// Inserts one thread's rows.
#[derive(Debug)]
pub struct ChainWriter {
    chains: Arc<Chains>,
    chunk: Chunk,
    linked: usize,
    rows: usize,
    min: i64,
    max: i64,
}

impl ChainWriter {
    pub fn new(chains: Arc<Chains>) -> Self {
        Self { chains, chunk: Chunk::default(), linked: 0, rows: 0, min: i64::MAX, max: i64::MIN }
    }

    /// Whether it has been given a row.
    #[inline]
    pub fn is_begun(&self) -> bool {
        self.chunk.first != 0
    }

    #[inline]
    pub fn insert(&mut self, word: u64, value: u64) {
        if self.chunk.rows.len() == self.chunk.rows.capacity() {
            self.begin_chunk();
        }
        let (at, hash) = (self.chunk.rows.len(), hash(self.chains.mixer, word));
        self.chunk.rows.push(Row { next: 0, hash, header: [0; 5], word, value });
        self.chains.queue(&mut self.chunk, at, &mut self.linked);
        (self.min, self.max) = (self.min.min(word as i64), self.max.max(word as i64));
    }

    #[cold]
    fn begin_chunk(&mut self) {
        self.submit_chunk();
        let number = self.chains.chunks_begun.fetch_add(1, Relaxed) + 1;
        self.chunk = Chunk { first: number << POSITION_BITS, rows: Vec::with_capacity(CHUNK_ROWS) };
    }

    fn submit_chunk(&mut self) {
        let (mut chunk, mut linked) =
            (std::mem::take(&mut self.chunk), std::mem::take(&mut self.linked));
        let len = chunk.rows.len();
        if len > 0 {
            self.chains.drain(&mut chunk, len, &mut linked);
            self.rows += len;
            self.chains.chunks.lock().push(chunk);
        }
    }

    /// Links what is queued, and returns the number and extent of this writer's words.
    pub fn close(mut self) -> (usize, Extent<i64>) {
        self.submit_chunk();
        (self.rows, Extent((self.rows > 0).then_some((self.min, self.max))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reference::{Arm, Settings};

    /// How many rows the buckets lead to after each of 70 inserts. A finished table is the same
    /// whenever its rows were linked, so the public API cannot show this.
    fn linked_rows(arm: Arm, buckets: usize) -> Vec<usize> {
        let chaining = Settings { arm, expected_rows: 0 }.chaining().unwrap();
        let chains = Arc::new(Chains::new(chaining, buckets, Mixer::new(Some(1))));
        let mut writer = ChainWriter::new(Arc::clone(&chains));
        let head = chains.head(hash(chains.mixer, 7));
        let insert = |value| {
            writer.insert(7, value);
            let row = |link: u64| &writer.chunk.rows[(link - writer.chunk.first) as usize];
            let valid = |link: u64| (link != 0).then_some(link);
            std::iter::successors(valid(head.load(Relaxed)), |&link| valid(row(link).next)).count()
        };
        (0..70).map(insert).collect()
    }

    #[test]
    fn each_arm_links_its_rows_when_it_says() {
        let after_each = |linked: fn(usize) -> usize| (1..=70).map(linked).collect::<Vec<_>>();
        assert_eq!(linked_rows(Arm::Baseline, 1 << 16), after_each(|rows| rows));
        assert_eq!(linked_rows(Arm::Patched, 1 << 15), after_each(|rows| rows));
        assert_eq!(linked_rows(Arm::Patched, 1 << 16), after_each(|rows| rows / 32 * 32));
        let delayed = Arm::Custom(Chaining::delayed(5));
        assert_eq!(linked_rows(delayed, 1 << 16), after_each(|rows| rows.saturating_sub(5)));
    }
}
