//! Splitting the next bucket, and merging the last one back.
//!
//! A split sorts one chain and then cuts it. It links a new page at the end of the old bucket's
//! chain, moves the entries of the new bucket there, page by page, and finally makes that page a
//! primary. Until that last record the index merely has a chain that is longer than it need be,
//! so a split that a crash or an error interrupts is simply done again.

use super::space::Role;
use super::step::Step;
use crate::core::{Core, Latched};
use crate::count::Splits;
use crate::error::{Result, unless_cut_off};
use crate::format::Malformed;
use crate::format::chain::{ChainPage, Room};
use crate::format::heap::HEAP_BYTES;
use crate::format::maps::META_PAGE;
use crate::format::meta::Meta;
use crate::format::ops::Stage;
use crate::format::slots::SlotSet;
use crate::hash::{Bucket, Range};
use crate::instrument::Purpose;
use crate::write::chain::Chain;

/// The load and the file's length are not read at one moment, so one misfit proves nothing.
const LOAD_READINGS: u32 = 8;

impl Core {
    /// Splits until the buckets can take the present load and `more`.
    pub fn make_room_for(&self, more: i64) -> Result<()> {
        let _reshaping = self.lock_reshaping()?;
        self.split_for(self.totals()?.load.saturating_add(more), Splits(u32::MAX))
    }

    /// Splits until the buckets can take `load`, or `splits` times. The caller holds `reshaping`.
    pub fn split_for(&self, load: i64, splits: Splits) -> Result<()> {
        self.expect_load_to_fit()?;
        for _ in 0..splits.0 {
            let buckets = self.meta()?.buckets.get();
            if self.excess(load) <= 0 || !self.instruments.splitting(|| self.split(buckets))? {
                break;
            }
        }
        Ok(())
    }

    /// A corrupt count must not grow the file without end.
    pub fn expect_load_to_fit(&self) -> Result<()> {
        for _ in 0..LOAD_READINGS {
            if self.totals()?.load <= i64::from(self.file.page_count()) * HEAP_BYTES as i64 {
                return Ok(());
            }
        }
        Err(self.corrupt(META_PAGE)(Malformed("it counts more load than the file can hold")))
    }

    /// Adds one bucket to `buckets`, unless the index has been reshaped through another opening.
    fn split(&self, buckets: u32) -> Result<bool> {
        let new = Bucket(buckets).at_birth();
        let mut change = self.store.change();
        let (primary, old) = self.latch_primary(&mut change, new.bucket.first_hash())?;
        if old != new.parent() {
            return Ok(false);
        }
        let mut chain = Chain::new(self, &mut change, primary);
        // This also reclaims the pages of an interrupted attempt.
        let sources = chain.squeeze()?;
        let last = chain.latch(*sources.last().expect("a chain has a primary page"))?;
        let fresh = chain.link_new_page(last, Role::Primary)?;
        let (mut target, mut room) = (fresh, Room::OF_EMPTY_PAGE);
        for page in sources {
            let source = chain.latch(page)?;
            let (slots, need) = self.movers(chain.page(source), new).map_err(self.corrupt(page))?;
            if !room.take_all(need) {
                let full = target;
                target = chain.link_new_page(full, Role::Other)?;
                if full.page != fresh.page {
                    chain.release(full);
                }
                room = Room::OF_EMPTY_PAGE;
                room.take_all(need);
            }
            chain.move_slots(source, target, slots)?;
            if page != last.page {
                chain.release(source);
            }
        }
        if !cut(chain.step(), primary, last, fresh, new)? {
            return Ok(false);
        }
        chain.release(last);
        chain.squeeze()?;
        if target.page != fresh.page {
            change.release(target.held);
            Chain::new(self, &mut change, fresh).squeeze()?;
        }
        Ok(true)
    }

    /// The entries of `page` that `range` covers, and the room that they take.
    fn movers(&self, page: &ChainPage, range: Range) -> Result<(SlotSet, Room), Malformed> {
        let (mut need, hasher) = (Room::default(), self.settings.hasher);
        let slots = page.select(|key, size| {
            let moves = range.covers(hasher.hash(key));
            need.bytes += size * usize::from(moves);
            need.entries += usize::from(moves);
            moves
        })?;
        let fits_a_page = { Room::OF_EMPTY_PAGE }.take_all(need);
        fits_a_page.then_some((slots, need)).ok_or(Malformed("it holds more than a page can"))
    }

    /// Hangs the chain of the last of `buckets` buckets onto that of the one it was split from.
    /// Returns `false` if the index has been reshaped meanwhile. The caller holds `reshaping`.
    pub fn merge(&self, buckets: u32) -> Result<bool> {
        let gone = Bucket(buckets - 1).at_birth();
        let mut change = self.store.change();
        let Some([kept, spare]) =
            self.latch_pair(&mut change, [gone.parent().lower_half(), gone])?
        else {
            return Ok(false);
        };
        let mut chain = Chain::new(self, &mut change, kept);
        let pages = chain.squeeze()?;
        let last = chain.latch(*pages.last().expect("a chain has a primary page"))?;
        let mut step = chain.step();
        if !set_buckets(&mut step, buckets, buckets - 1)? {
            return Ok(false);
        }
        step.set_primary(gone.bucket, None)?;
        step.change.make_primary(kept.held, gone.parent());
        step.change.make_overflow(spare.held);
        step.change.set_next(last.held, Some(spare.page));
        step.commit_then(|| self.directory.set_buckets(buckets - 1))?;
        chain.release(last);
        chain.release(spare);
        chain.squeeze()?;
        Ok(true)
    }

    /// Latches the primary pages of two ranges in ascending order, if both ranges exist.
    fn latch_pair<'a>(
        &'a self,
        change: &mut wal::Change<'a>,
        ranges: [Range; 2],
    ) -> Result<Option<[Latched; 2]>> {
        let mut pages = [pagecache::PageNo::default(); 2];
        for (page, range) in pages.iter_mut().zip(ranges) {
            let hash = range.bucket.first_hash();
            *page = self.read_primary(hash, self.guess(hash))?.0.id().page();
        }
        for at in if pages[0] < pages[1] { [0, 1] } else { [1, 0] } {
            let Some(Latched { held, .. }) = unless_cut_off(self.latch(change, pages[at]))? else {
                return Ok(None);
            };
            if ChainPage::primary(change.page(held)).is_none_or(|(_, range)| range != ranges[at]) {
                return Ok(None);
            }
        }
        Ok(Some([self.latch(change, pages[0])?, self.latch(change, pages[1])?]))
    }
}

/// Ends the chain of `primary` at `last`, and publishes the rest, from `fresh` on, as `new`.
fn cut(
    mut step: Step<'_, '_>,
    primary: Latched,
    last: Latched,
    fresh: Latched,
    new: Range,
) -> Result<bool> {
    let (core, buckets) = (step.core, new.bucket.0 + 1);
    if !set_buckets(&mut step, buckets - 1, buckets)? {
        return Ok(false);
    }
    step.set_primary(new.bucket, Some(fresh.page))?;
    step.change.make_primary(primary.held, new.parent().lower_half());
    step.change.make_primary(fresh.held, new);
    step.change.set_next(last.held, None);
    step.commit_then(|| {
        core.note_primary(new.bucket, Some(fresh.page));
        core.directory.set_buckets(buckets);
        true
    })
}

/// Stages a new number of buckets, if the metapage still has the one that the caller started from.
fn set_buckets(step: &mut Step<'_, '_>, from: u32, to: u32) -> Result<bool> {
    let (held, meta) = step.latch_meta(Purpose::Reshape)?;
    if meta.buckets == from {
        step.change.write(held, Meta::BUCKETS_OFFSET, &to.to_le_bytes());
    }
    Ok(meta.buckets == from)
}
