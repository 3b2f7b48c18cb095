//! A bucket together with the overflow buckets that are chained to it.
//!
//! Invariant: a linked bucket is full, and the last bucket of a chain has at least two entries. So
//! each overflow bucket stands for eleven keys or more, and the reserve cannot run out.

use std::{io, iter, ptr};

use pagecache::FrameId;

use super::bucket::{Bucket, Edit, Entry, Fingerprint, Header, SLOTS, Slot};
use crate::line::Line;
use crate::sync::{Mutex, Region};

/// The overflow buckets of all chains.
pub(super) struct Overflow {
    buckets: Region<Bucket>,
    free_list: Line<Mutex<FreeList>>,
}

/// The empty overflow buckets: a list through their links, and all from `touched` up.
#[derive(Default)]
struct FreeList {
    first: u32,
    listed: u32,
    touched: u32,
}

#[inline]
fn find_in(
    bucket: &Bucket,
    header: Header,
    fingerprint: Fingerprint,
    wanted: impl Fn(FrameId) -> bool,
) -> Option<(Slot, FrameId)> {
    for slot in header.slots_with(fingerprint) {
        let frame = bucket.frame(slot);
        if wanted(frame) {
            return Some((slot, frame));
        }
    }
    None
}

impl Overflow {
    pub fn new(frames_max: usize) -> io::Result<Self> {
        Ok(Self {
            buckets: Region::zeroed_sparse(frames_max / (SLOTS - 1))?,
            free_list: Line::default(),
        })
    }

    pub fn buckets_touched(&self) -> usize {
        self.free_list.0.lock().touched as usize
    }

    /// The first `wanted` frame with this fingerprint. Without the lock, the answer counts only if
    /// `home` proves unchanged since `home_header`.
    pub fn find(
        &self,
        home: &Bucket,
        home_header: Header,
        fingerprint: Fingerprint,
        wanted: impl Fn(FrameId) -> bool + Copy,
    ) -> Option<FrameId> {
        let (mut bucket, mut header) = (home, home_header);
        loop {
            let found = find_in(bucket, header, fingerprint, wanted);
            if found.is_some() || !header.is_linked() {
                return found.map(|(_, frame)| frame);
            }
            // A link that was read during an edit could lead anywhere, even in a circle.
            let link = bucket.link();
            bucket = self.buckets.get(link as usize).filter(|_| home.is_unchanged(home_header))?;
            header = bucket.header();
        }
    }

    /// The buckets of a chain whose lock is held.
    fn chain<'a>(&'a self, home: &'a Bucket) -> impl Iterator<Item = &'a Bucket> {
        iter::successors(Some(home), move |bucket| {
            let header = bucket.header();
            let used = || header.used_slots().count();
            debug_assert!(
                !header.is_linked() || used() == SLOTS - 1,
                "a linked bucket is not full"
            );
            debug_assert!(
                ptr::eq(*bucket, home) || used() >= 2,
                "an overflow bucket is not needed"
            );
            header.is_linked().then(|| &self.buckets[bucket.link() as usize])
        })
    }

    /// The entries of a chain whose lock is held.
    pub fn entries<'a>(&'a self, home: &'a Bucket) -> impl Iterator<Item = Entry> {
        self.chain(home).flat_map(|bucket| bucket.header().used_slots().map(|at| bucket.entry(at)))
    }

    pub fn push(&self, home: &Edit<'_>, entry: Entry) {
        let last = self.chain(home).last().unwrap_or(home);
        if let Some(slot) = last.header().empty_slots().next() {
            return last.put(slot, entry);
        }
        let link = self.allocate();
        let added = &self.buckets[link as usize];
        added.put(Slot::FIRST, last.take(Slot::LINK));
        added.put(Slot::SECOND, entry);
        last.set_link(link);
    }

    /// Removes `entry` from a chain whose lock is held, and says whether it was there.
    pub fn remove(&self, home: &Bucket, entry: Entry) -> bool {
        let (mut found, mut parent, mut last) = (None, home, home);
        for bucket in self.chain(home) {
            found = found.or_else(|| {
                let is_it = |frame| frame == entry.frame;
                Some((bucket, find_in(bucket, bucket.header(), entry.fingerprint, is_it)?.0))
            });
            (parent, last) = (last, bucket);
        }
        let Some((holder, hole)) = found else { return false };

        let _edit = home.edit();
        holder.clear(hole);
        let take_from_last = || {
            last.take(
                last.header()
                    .used_slots()
                    .next()
                    .expect("the last bucket of a chain has two entries"),
            )
        };
        if holder.header().is_linked() {
            holder.put(hole, take_from_last());
        }
        if parent.header().is_linked() && last.header().used_slots().count() == 1 {
            let link = parent.link();
            parent.unlink();
            parent.put(Slot::LINK, take_from_last());
            self.free(link);
        }
        true
    }

    /// Empties a chain.
    pub fn clear(&self, home: &Edit<'_>) {
        let empty = |bucket: &Bucket| {
            let header = bucket.header();
            header.used_slots().for_each(|slot| bucket.clear(slot));
            bucket.unlink();
            header.is_linked().then(|| bucket.link())
        };
        let mut next = empty(home);
        while let Some(link) = next {
            next = empty(&self.buckets[link as usize]);
            self.free(link);
        }
    }

    fn allocate(&self) -> u32 {
        let mut free_list = self.free_list.0.lock();
        if free_list.listed == 0 {
            assert!(
                (free_list.touched as usize) < self.buckets.len(),
                "no overflow bucket is left"
            );
            free_list.touched += 1;
            return free_list.touched - 1;
        }
        let link = free_list.first;
        let bucket = &self.buckets[link as usize];
        bucket.unlink();
        (free_list.first, free_list.listed) = (bucket.link(), free_list.listed - 1);
        link
    }

    fn free(&self, link: u32) {
        let mut free_list = self.free_list.0.lock();
        self.buckets[link as usize].set_link(free_list.first);
        (free_list.first, free_list.listed) = (link, free_list.listed + 1);
    }
}
