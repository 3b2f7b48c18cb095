//! A bucket together with the overflow buckets that are chained to it.
//!
//! Invariant: a linked bucket is full, and the last bucket of a chain has at least two entries. So
//! each overflow bucket stands for eleven keys or more, and the reserve cannot run out.

use std::sync::atomic::Ordering::Release;
use std::{io, iter, ptr};

use pagecache::FrameId;

use super::bucket::{Bucket, Buckets, Entry};
use super::header::{Edit, Fingerprint, Lock, SLOTS, Seen, Slot};
use crate::Key;
use crate::line::Line;
use crate::sync::Mutex;
use crate::sync::atomic::fence;

/// The overflow buckets of all chains. Every method but `find` needs the chain's lock.
pub(super) struct Overflow<K> {
    buckets: Buckets<K>,
    free_list: Line<Mutex<FreeList>>,
}

/// The empty overflow buckets: a list through their links, and all from `touched` up.
#[derive(Default)]
struct FreeList {
    first: u32,
    listed: u32,
    touched: u32,
}

impl<K: Key> Overflow<K> {
    pub fn new(frames_max: usize) -> io::Result<Self> {
        let buckets = Buckets::new_sparse(frames_max / (SLOTS - 1))?;
        Ok(Self { buckets, free_list: Line::default() })
    }

    pub fn buckets_touched(&self) -> usize {
        self.free_list.0.lock().touched as usize
    }

    /// Without the lock, the answer counts only if `home` proves unchanged since `home_seen`.
    pub fn find(
        &self,
        home: Bucket<'_, K>,
        home_seen: Seen,
        fingerprint: Fingerprint,
        key: &K,
    ) -> Option<FrameId> {
        let (mut bucket, mut seen) = (home, home_seen);
        loop {
            let found = bucket.find(seen, fingerprint, key);
            if found.is_some() || !seen.is_linked() {
                return found.map(|slot| bucket.frame(slot));
            }
            // A link that was read during an edit could lead anywhere, even in a circle.
            let next = self.buckets.get(bucket.link() as usize);
            bucket = next.filter(|_| home.header.is_unchanged(home_seen))?;
            seen = bucket.header.read();
        }
    }

    fn chain<'a>(&'a self, home: Bucket<'a, K>) -> impl Iterator<Item = Bucket<'a, K>> {
        iter::successors(Some(home), move |bucket| {
            let seen = bucket.header.read();
            let used = || seen.used_slots().count();
            debug_assert!(!seen.is_linked() || used() == SLOTS - 1, "a linked bucket is not full");
            debug_assert!(
                ptr::eq(bucket.header, home.header) || used() >= 2,
                "an overflow bucket is not needed"
            );
            seen.is_linked().then(|| self.buckets.at(bucket.link() as usize))
        })
    }

    pub fn entries<'a>(&'a self, home: Bucket<'a, K>) -> impl Iterator<Item = Entry<K>> {
        self.chain(home).flat_map(|it| it.header.read().used_slots().map(move |at| it.entry(at)))
    }

    /// Adds to a chain, inside the caller's edit of `home`.
    pub fn extend<'e>(&self, home: Bucket<'_, K>, entries: impl IntoIterator<Item = &'e Entry<K>>) {
        let mut last = self.chain(home).last().unwrap_or(home);
        for entry in entries {
            if let Some(slot) = last.header.read().empty_slots().next() {
                last.put(slot, entry);
                continue;
            }
            let link = self.allocate();
            // A reader who is still in this bucket from its last chain, and reads any of what
            // follows, then sees the edit that freed it.
            fence(Release);
            let added = self.buckets.at(link as usize);
            added.put(Slot(0), &last.take(Slot::LINK));
            added.put(Slot(1), entry);
            last.set_link(link);
            last.header.set_linked(true);
            last = added;
        }
    }

    /// Returns the edit, still open, if `entry` was there.
    pub fn remove<'a>(
        &self,
        home: Bucket<'_, K>,
        lock: &'a Lock<'_>,
        entry: &Entry<K>,
    ) -> Option<Edit<'a>> {
        let (mut found, mut parent, mut last) = (None, home, home);
        for bucket in self.chain(home) {
            // A frame has one key, and is quicker to compare.
            let mut slots = bucket.header.read().slots_with(entry.fingerprint);
            found = found
                .or_else(|| Some((bucket, slots.find(|&at| bucket.frame(at) == entry.frame)?)));
            (parent, last) = (last, bucket);
        }
        let (holder, hole) = found.filter(|&(bucket, slot)| bucket.holds(slot, &entry.key))?;

        let edit = lock.edit();
        holder.header.clear(hole);
        let used_in_last = || last.header.read().used_slots();
        let take_from_last =
            || last.take(used_in_last().next().expect("a chain's last bucket has two entries"));
        if holder.header.read().is_linked() {
            holder.put(hole, &take_from_last());
        }
        if parent.header.read().is_linked() && used_in_last().count() == 1 {
            let link = parent.link();
            parent.header.set_linked(false);
            parent.put(Slot::LINK, &take_from_last());
            self.free(link);
        }
        Some(edit)
    }

    /// Empties a chain, inside the caller's edit of `home`.
    pub fn clear(&self, home: Bucket<'_, K>) {
        let empty = |bucket: Bucket<'_, K>| {
            let seen = bucket.header.read();
            seen.used_slots().for_each(|slot| bucket.header.clear(slot));
            bucket.header.set_linked(false);
            seen.is_linked().then(|| bucket.link())
        };
        let mut next = empty(home);
        while let Some(link) = next {
            next = empty(self.buckets.at(link as usize));
            self.free(link);
        }
    }

    fn allocate(&self) -> u32 {
        let mut free_list = self.free_list.0.lock();
        if free_list.listed == 0 {
            free_list.touched += 1;
            return free_list.touched - 1;
        }
        let link = free_list.first;
        free_list.first = self.buckets.at(link as usize).link();
        free_list.listed -= 1;
        link
    }

    fn free(&self, link: u32) {
        let mut free_list = self.free_list.0.lock();
        self.buckets.at(link as usize).set_link(free_list.first);
        (free_list.first, free_list.listed) = (link, free_list.listed + 1);
    }
}
