//! Looking up many keys at once, in one state of the index.
//!
//! A snapshot would cost the writers a copy of each page that they change meanwhile. So a call first
//! copies its answers without one, and keeps them if none of their pages is newer than its start.

use std::borrow::Cow;
use std::ops::ControlFlow;

use pagecache::PageNo;
use smallvec::SmallVec;

use super::get::{Buffer, Lookup};
use super::view::IndexView;
use crate::error::Result;

/// How many lookups wait for memory at once: about what a core can have outstanding.
const LOOKUPS_IN_FLIGHT: usize = 32;

/// A larger call would seldom get through beside writers, and a snapshot costs it little.
const COPIED_KEYS_MAX: usize = 4096;
const COPIED_BYTES_MAX: usize = 1 << 20;

const WORD: usize = size_of::<u64>();

impl IndexView<'_> {
    pub fn get_many<K: AsRef<[u8]>>(
        self,
        keys: &[K],
        mut found: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        self.file.store.check_outside_callback()?;
        if self.file.is_snapshot() || keys.len() == 1 {
            return self.lend_each(keys, found);
        }
        let mut answers = Answers { bytes: SmallVec::new(), values: SmallVec::new() };
        if !(keys.len() <= COPIED_KEYS_MAX && self.copy_unchanged(keys, &mut answers)?) {
            return self.in_snapshot(|past| past.lend_each(keys, found));
        }
        for &(place, word) in &answers.values {
            let (at, bytes) = ((place >> 32) as usize, place as u32 as usize);
            match bytes {
                WORD => found(at, &word.to_ne_bytes()),
                _ => found(at, &answers.bytes[word as usize..][..bytes]),
            }
        }
        Ok(())
    }

    fn lend_each<K: AsRef<[u8]>>(
        self,
        keys: &[K],
        mut found: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let mut buffer = Buffer::new();
        let walk = self.for_each_lookup(keys, |at, key, lookup| {
            lookup.finish(self, key, buffer.copier(), |value| found(at, value))?;
            Ok(ControlFlow::Continue(()))
        });
        walk.map(drop)
    }

    /// Returns whether it found one state.
    fn copy_unchanged<K: AsRef<[u8]>>(self, keys: &[K], into: &mut Answers) -> Result<bool> {
        if !self.has_positions() {
            return Ok(false);
        }
        let start = self.file.store.settled_position();
        let walk = self.for_each_lookup(keys, |at, key, lookup| {
            let (fits, newest) = lookup.finish(
                self,
                key,
                #[inline(always)]
                |value| into.push(at, value),
                |it| it,
            )?;
            let goes_on = fits != Some(false) && newest <= start;
            Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        });
        Ok(walk?.is_continue())
    }

    /// A lookup waits for the frame, the slots, the entry and perhaps a record, each after the last,
    /// and in memory or on the disk. Taking each wait for a whole group of keys lets them overlap.
    #[inline]
    fn for_each_lookup<K: AsRef<[u8]>>(
        self,
        keys: &[K],
        mut finish: impl FnMut(usize, &[u8], Lookup<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let (buckets, mut lookups) = (self.buckets, SmallVec::<[_; LOOKUPS_IN_FLIGHT]>::new());
        let mut absent = SmallVec::<[PageNo; 2 * LOOKUPS_IN_FLIGHT]>::new();
        for (first, group) in (0..).step_by(LOOKUPS_IN_FLIGHT).zip(keys.chunks(LOOKUPS_IN_FLIGHT)) {
            lookups.clear();
            for key in group {
                let key = buckets.file.settings.stored_key(key.as_ref());
                lookups.push((key, Lookup::start(buckets, key.bytes())));
            }
            let missed = lookups.iter().filter(|(_, it)| !it.prefetch_entry(buckets)).count();
            if missed > 0 {
                buckets.read_ahead(lookups.iter().map(|(_, lookup)| lookup.hash));
                lookups.iter_mut().for_each(|(_, it)| it.guess = buckets.guess(it.hash));
            }
            if missed > 0 || buckets.usage.has_records() {
                for (key, lookup) in &lookups {
                    lookup.prefetch_further(buckets, key.bytes(), &mut absent);
                }
                buckets.file.read_ahead(absent.drain(..));
            }
            for (at, (key, lookup)) in (first..).zip(&lookups) {
                if finish(at, key.bytes(), *lookup)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// Values that wait for the end of their call.
struct Answers {
    bytes: SmallVec<[u8; 32 << 10]>,
    /// The place of each one's key above its length, and where it starts. The usual short value is
    /// here itself instead. Two plain words travel in registers.
    values: SmallVec<[(u64, u64); 256]>,
}

impl Answers {
    /// Returns whether it had room.
    #[inline(always)]
    fn push(&mut self, at: usize, value: Cow<'_, [u8]>) -> bool {
        let word = <[u8; WORD]>::try_from(&*value).ok().map(u64::from_ne_bytes);
        let Some(word) = word.or_else(|| self.append(&value)) else { return false };
        self.values.push(((at as u64) << 32 | value.len() as u64, word));
        true
    }

    fn append(&mut self, value: &[u8]) -> Option<u64> {
        let start = self.bytes.len();
        (start + value.len() <= COPIED_BYTES_MAX).then_some(())?;
        self.bytes.extend_from_slice(value);
        Some(start as u64)
    }
}
