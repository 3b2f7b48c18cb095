//! Shortening a chain by moving entries from its end into the room in earlier pages.

use pagecache::PageNo;
use smallvec::SmallVec;

use crate::bucket::Chain;
use crate::error::Result;
use crate::file::Latched;
use crate::format::{Room, ops};

/// Frees the pages that the chain can do without, and returns the others, the primary first.
pub(super) fn squeeze(chain: &mut Chain) -> Result<SmallVec<[PageNo; 4]>> {
    assert!(chain.is_reset(), "a kept page could be freed");
    let mut pages = chain.collect(|at, page| Ok([(at, page.room())]))?;
    // The pages before this one have turned an entry away.
    let mut front = 0;
    while let [earlier @ .., (tail, room)] = &mut pages[..]
        && let Some(&(before_tail, _)) = earlier.last()
        && is_enough(earlier.get(front..).unwrap_or_default(), room.taken())
    {
        let tail = chain.latch(*tail)?;
        let mut is_empty = chain.page(tail).entries().next().is_none();
        while !is_empty && let Some((target, room)) = earlier.get_mut(front) {
            is_empty = move_what_fits(chain, tail, *target, room)?;
            front += usize::from(!is_empty);
        }
        if !is_empty {
            chain.release(tail);
            break;
        }
        let before = chain.latch(before_tail)?;
        let mut step = chain.step();
        ops::set_next(step.change, before.held, None);
        step.free(tail)?;
        step.commit()?;
        chain.release(before);
        pages.pop();
    }
    Ok(pages.into_iter().map(|(page, _)| page).collect())
}

/// Returns whether that was everything.
fn move_what_fits(chain: &mut Chain, from: Latched, to: PageNo, room: &mut Room) -> Result<bool> {
    let mut all_fit = true;
    let slots = chain.page(from).select(|_, size| {
        let fits = room.take(size);
        all_fit &= fits;
        fits
    });
    let slots = slots.map_err(chain.file.blame(from.page))?;
    let to = chain.latch(to)?;
    chain.move_slots(from, to, slots)?;
    chain.release(to);
    Ok(all_fit)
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
