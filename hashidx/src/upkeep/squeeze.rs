//! Shortening a chain by moving entries from its end into the room in earlier pages.

use pagecache::PageNo;
use smallvec::SmallVec;

use crate::core::Latched;
use crate::error::Result;
use crate::format::chain::Room;
use crate::format::ops::Stage;
use crate::format::slots::SlotSet;
use crate::write::chain::Chain;

impl Chain<'_, '_> {
    /// Frees the pages that the chain can do without, and returns the others.
    /// Only the primary page may be latched.
    pub fn squeeze(&mut self) -> Result<SmallVec<[PageNo; 4]>> {
        let mut pages = SmallVec::<[(PageNo, Room); 4]>::new();
        self.walk(|chain, at| {
            pages.push((at.page, chain.page(at).room()));
            Ok(false)
        })?;
        // The pages before this one have turned an entry away.
        let mut front = 0;
        while let [earlier @ .., (tail, room)] = &mut pages[..]
            && let Some(&(before_tail, _)) = earlier.last()
            && is_enough(earlier.get(front..).unwrap_or_default(), room.taken())
        {
            let tail = self.latch(*tail)?;
            let mut is_empty = self.page(tail).entries().next().is_none();
            while !is_empty && let Some((target, room)) = earlier.get_mut(front) {
                is_empty = self.move_what_fits(tail, *target, room)?;
                front += usize::from(!is_empty);
            }
            if !is_empty {
                self.release(tail);
                break;
            }
            self.unlink_tail(before_tail, tail)?;
            pages.pop();
        }
        Ok(pages.into_iter().map(|(page, _)| page).collect())
    }

    pub fn move_slots(&mut self, from: Latched, to: Latched, slots: SlotSet) -> Result<()> {
        if slots.is_empty() {
            return Ok(());
        }
        let step = self.step();
        step.change.move_slots(from.held, to.held, slots);
        step.commit()
    }

    /// Returns whether that was everything.
    fn move_what_fits(&mut self, from: Latched, to: PageNo, room: &mut Room) -> Result<bool> {
        let mut all_fit = true;
        let slots = self.page(from).select(|_, size| {
            let fits = room.take(size);
            all_fit &= fits;
            fits
        });
        let slots = slots.map_err(self.core.corrupt(from.page))?;
        let to = self.latch(to)?;
        self.move_slots(from, to, slots)?;
        self.release(to);
        Ok(all_fit)
    }

    fn unlink_tail(&mut self, before: PageNo, tail: Latched) -> Result<()> {
        let before = self.latch(before)?;
        let mut step = self.step();
        step.change.set_next(before.held, None);
        step.free(tail)?;
        step.commit()?;
        self.release(before);
        Ok(())
    }
}

/// Whether `pages` have room for `need` between them.
fn is_enough(pages: &[(PageNo, Room)], need: Room) -> bool {
    let mut spare = Room::default();
    let mut add = |room: Room| {
        spare = Room { bytes: spare.bytes + room.bytes, entries: spare.entries + room.entries };
        spare
    };
    need.entries == 0 || pages.iter().any(|&(_, room)| add(room).take_all(need))
}
