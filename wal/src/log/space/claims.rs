//! Sharing out secured space among appenders, who must not meet on one cache line for it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crossbeam::utils::CachePadded;
use pagecache::Counter;

/// The most that a thread gets beyond what it asked for.
const CREDIT_BYTES_MAX: u64 = 64 << 10;

/// Space that has been granted to groups of threads, and that they have not claimed yet. Given with
/// Release and taken with Acquire, so that a claim comes after the securing of its space.
pub(super) struct Credits(Box<[CachePadded<AtomicU64>; Counter::SHARDS]>);

impl Credits {
    pub(super) fn new() -> Self {
        Self(Box::new(std::array::from_fn(|_| CachePadded::default())))
    }

    #[inline]
    pub(super) fn take(&self, bytes: u64) -> Option<Claim<'_>> {
        let credit = &*self.0[Counter::shard()];
        credit.try_update(Acquire, Acquire, |left| left.checked_sub(bytes)).ok()?;
        Some(Claim { credit, bytes })
    }
}

/// The right to append so many bytes. What is not spent goes back when it is dropped.
#[must_use]
pub(crate) struct Claim<'a> {
    credit: &'a AtomicU64,
    bytes: u64,
}

impl Claim<'_> {
    #[inline]
    pub(in crate::log) fn spend(mut self, bytes: u64) {
        self.bytes = self.bytes.checked_sub(bytes).expect("an append stays within its claim");
    }
}

impl Drop for Claim<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.credit.fetch_add(self.bytes, Release);
        }
    }
}

/// How much space has been given out.
pub(super) struct Grants {
    /// The log's end, plus all claims and credits.
    granted: u64,
    /// Where the log ended when it last rested; `None` while it still does.
    busy_since: Option<u64>,
}

impl Grants {
    pub(super) fn new(end: u64) -> Self {
        Self { granted: end, busy_since: None }
    }

    pub(super) fn room(&self, secured: u64) -> u64 {
        secured.checked_sub(self.granted).expect("only secured space is granted")
    }

    /// The position up to which space is granted, and the bytes granted since the last rest.
    pub(super) fn demand(&self) -> (u64, u64) {
        let load = self.granted.saturating_sub(self.busy_since.unwrap_or(self.granted));
        (self.granted, load)
    }

    /// Grants `bytes`, and a small share of `spare` as credit, so that others find some too.
    pub(super) fn grant<'a>(&mut self, credits: &'a Credits, bytes: u64, spare: u64) -> Claim<'a> {
        let (credit, more) = (&*credits.0[Counter::shard()], CREDIT_BYTES_MAX.min(spare / 8));
        self.busy_since.get_or_insert(self.granted);
        self.granted += bytes + more;
        credit.fetch_add(more, Release);
        Claim { credit, bytes }
    }

    /// Takes back all credits, and returns the log's end plus the claims in use.
    pub(super) fn recall(&mut self, credits: &Credits) -> u64 {
        self.granted -= credits.0.iter().map(|credit| credit.swap(0, AcqRel)).sum::<u64>();
        self.granted
    }

    /// Like [`Grants::recall`], after the log's end has moved back by `bytes`.
    pub(super) fn rewind(&mut self, credits: &Credits, bytes: u64) -> u64 {
        self.granted -= bytes;
        self.recall(credits)
    }

    pub(super) fn rest(&mut self) {
        self.busy_since = None;
    }

    pub(super) fn is_resting(&self) -> bool {
        self.busy_since.is_none()
    }
}
