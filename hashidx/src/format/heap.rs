//! Where entries go in the heap of a chain page.
//!
//! The heap is divided into arenas of four cache lines, and an entry goes to the arena that its tag
//! names if it can. A lookup can thus fetch the entry together with its slot, instead of after it.
//! This is only a preference: the slot says where an entry is.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::slots::Tag;

pub(crate) const HEAP_BYTES: usize = 6336;
pub(crate) const ARENA_BYTES: usize = 256;
const ARENAS: usize = HEAP_BYTES.div_ceil(ARENA_BYTES);

/// How many bytes at the start of each arena are taken, by entries or by what they left behind.
/// An arena with 255 counts as full.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub(super) struct Arenas([u8; ARENAS]);

impl Arenas {
    /// Where in the heap the arena of `tag` starts.
    pub fn home(tag: Tag) -> usize {
        ((usize::from(tag.get()) * HEAP_BYTES) >> 16) / ARENA_BYTES * ARENA_BYTES
    }

    /// What [`Arenas::find`] and [`Arenas::take`] do, if the entry fits within the arena of `tag`.
    pub fn take_at_home(&mut self, tag: Tag, size: usize) -> Option<usize> {
        let home = Self::home(tag);
        let taken = &mut self.0[home / ARENA_BYTES];
        let start = home + usize::from(*taken);
        *taken = u8::try_from(start + size - home).ok().filter(|_| start + size <= HEAP_BYTES)?;
        Some(start)
    }

    /// A quick guess at what [`Arenas::find`] gives.
    #[inline]
    pub fn likely_start(&self, tag: Tag, size: usize) -> usize {
        let home = Self::home(tag) / ARENA_BYTES;
        let roomy = (home..ARENAS).find(|&arena| usize::from(self.0[arena]) + size <= ARENA_BYTES);
        self.first_free(roomy.unwrap_or(0))
    }

    /// Where an entry fits, from the arena of `tag` on. It may reach into arenas that are empty.
    pub fn find(&self, tag: Tag, size: usize) -> Option<usize> {
        let mut arena = Self::home(tag) / ARENA_BYTES;
        for _ in 0..ARENAS {
            let bytes = self.first_free(arena)..self.first_free(arena) + size;
            let mut later = arena + 1..Self::spanned_by(&bytes).end;
            if bytes.end <= HEAP_BYTES && later.all(|later| self.0[later] == 0) {
                return Some(bytes.start);
            }
            arena = if arena + 1 == ARENAS { 0 } else { arena + 1 };
        }
        None
    }

    pub fn take(&mut self, bytes: Range<usize>) {
        for arena in Self::spanned_by(&bytes) {
            self.0[arena] = (bytes.end - arena * ARENA_BYTES).try_into().unwrap_or(u8::MAX);
        }
    }

    pub fn are_taken(&self, bytes: Range<usize>) -> bool {
        let is_taken = |arena| self.first_free(arena) >= bytes.end.min((arena + 1) * ARENA_BYTES);
        Self::spanned_by(&bytes).all(is_taken)
    }

    fn spanned_by(bytes: &Range<usize>) -> Range<usize> {
        bytes.start / ARENA_BYTES..bytes.end.div_ceil(ARENA_BYTES)
    }

    fn first_free(&self, arena: usize) -> usize {
        arena * ARENA_BYTES + usize::from(self.0[arena]) + usize::from(self.0[arena] == u8::MAX)
    }
}
