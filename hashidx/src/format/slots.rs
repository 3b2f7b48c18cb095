//! The slots of a chain page: an open-addressed table, searched a group at a time.

use static_assertions::const_assert_eq;
use wide::i16x16;
use zerocopy::little_endian::U16;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::hash::{KeyHash, ValueHash};
use super::page::Malformed;

pub(super) const GROUPS: usize = 28;
const LANES: usize = 16;

/// A slot that was never used. A search ends at the first group that has one.
const EMPTY: u16 = 0;
/// A slot that was vacated in a full group, which entries may have spilled from.
const VACATED: u16 = 1;

/// The top bits of a key's hash. It also picks the home group, so a page can be rebuilt, and the
/// log replayed, without hashing a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tag(u16);

impl Tag {
    #[inline]
    pub fn of(hash: KeyHash) -> Self {
        Self(((hash.0 >> 48) as u16).max(VACATED + 1))
    }

    #[inline]
    pub fn of_member(hash: ValueHash) -> Self {
        Self((hash.0 as u16).max(VACATED + 1))
    }

    pub(super) fn parse(number: u16) -> Result<Self, Malformed> {
        (number > VACATED).then_some(Self(number)).ok_or(Malformed("the slot holds no entry"))
    }

    pub(super) fn get(self) -> u16 {
        self.0
    }

    pub(super) fn home(self) -> usize {
        (usize::from(self.0) * GROUPS) >> 16
    }
}

impl From<KeyHash> for Tag {
    #[inline]
    fn from(hash: KeyHash) -> Self {
        Self::of(hash)
    }
}

/// A slot's number in its page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(u16);

impl Slot {
    fn new(group: usize, lane: u32) -> Self {
        Self((group * LANES) as u16 + lane as u16)
    }

    pub(super) fn parse(number: u16) -> Result<Self, Malformed> {
        let exists = usize::from(number) < GROUPS * LANES;
        exists.then_some(Self(number)).ok_or(Malformed("no such slot"))
    }

    pub(super) fn get(self) -> u16 {
        self.0
    }

    pub(super) fn group(self) -> usize {
        usize::from(self.0) / LANES
    }

    fn lane(self) -> usize {
        usize::from(self.0) % LANES
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Group {
    tags: [U16; LANES],
    /// Where each entry starts in the heap.
    offsets: [U16; LANES],
}

const_assert_eq!(size_of::<Group>(), 64);

impl Group {
    /// One bit for each lane whose tag, but for the bits in `ignored`, is `tag`.
    #[inline]
    fn lanes_like(&self, tag: u16, ignored: u16) -> u16 {
        let (tags, mask) = (self.tags.map(|tag| tag.get() as i16), !ignored as i16);
        if cfg!(dbparts_portable) {
            (0..LANES).map(|lane| u16::from(tags[lane] & mask == tag as i16) << lane).sum()
        } else {
            let masked = i16x16::from_array(tags) & i16x16::splat(mask);
            masked.simd_eq(i16x16::splat(tag as i16)).to_bitmask() as u16
        }
    }

    #[inline]
    fn lanes_with(&self, tag: u16) -> u16 {
        self.lanes_like(tag, 0)
    }

    #[inline]
    fn free_lanes(&self) -> u16 {
        self.lanes_like(EMPTY, VACATED)
    }

    /// Where the entry of the first lane with `tag` starts in the heap.
    #[inline]
    pub fn first_offset(&self, tag: Tag) -> Option<usize> {
        let lane = self.lanes_with(tag.0).trailing_zeros() as usize;
        self.offsets.get(lane).map(|offset| offset.get().into())
    }

    pub fn offset(&self, slot: Slot) -> usize {
        self.offsets[slot.lane()].get().into()
    }

    /// Fills the first free slot from the home group of `tag` on.
    #[inline]
    pub fn occupy(groups: &mut [Self; GROUPS], tag: Tag, offset: u16) -> Option<()> {
        let mut at = tag.home();
        for _ in 0..GROUPS {
            let group = &mut groups[at];
            let lane = group.free_lanes().trailing_zeros() as usize;
            if lane < LANES {
                (group.tags[lane], group.offsets[lane]) = (tag.0.into(), offset.into());
                return Some(());
            }
            at = if at + 1 == GROUPS { 0 } else { at + 1 };
        }
        None
    }

    /// Frees a slot, and says whether it was in use.
    pub fn vacate(&mut self, slot: Slot) -> bool {
        let was_in_use = self.tags[slot.lane()].get() > VACATED;
        self.tags[slot.lane()].set(if self.lanes_with(EMPTY) == 0 { VACATED } else { EMPTY });
        was_in_use
    }
}

/// The slots that hold a tag.
pub(super) struct Probe<'p> {
    groups: &'p [Group; GROUPS],
    tag: Tag,
    at: usize,
    lanes: u16,
    groups_left: usize,
}

impl<'p> Probe<'p> {
    #[inline]
    pub fn new(groups: &'p [Group; GROUPS], tag: Tag) -> Self {
        let at = tag.home();
        Self { groups, tag, at, lanes: groups[at].lanes_with(tag.0), groups_left: GROUPS - 1 }
    }
}

impl Iterator for Probe<'_> {
    type Item = Slot;

    #[inline]
    fn next(&mut self) -> Option<Slot> {
        while self.lanes == 0 {
            if self.groups[self.at].lanes_with(EMPTY) != 0 || self.groups_left == 0 {
                return None;
            }
            self.groups_left -= 1;
            self.at = (self.at + 1) % GROUPS;
            self.lanes = self.groups[self.at].lanes_with(self.tag.0);
        }
        let slot = Slot::new(self.at, self.lanes.trailing_zeros());
        self.lanes &= self.lanes - 1;
        Some(slot)
    }
}

/// Some slots of one page, a bit for each. It names the entries that a split moves, in 56 bytes.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub(crate) struct SlotSet([U16; GROUPS]);

impl SlotSet {
    pub(super) fn in_use(groups: &[Group; GROUPS]) -> Self {
        Self(std::array::from_fn(|at| (!groups[at].free_lanes()).into()))
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & !other.0[at]))
    }

    /// Adds `slot` if it is `wanted`. A split wants a random half, which no branch could predict.
    pub fn add_if(&mut self, slot: Slot, wanted: bool) {
        self.0[slot.group()] |= u16::from(wanted) << slot.lane();
    }

    /// Calls `visit` with each slot, its tag, and where its entry starts in the heap.
    #[inline]
    pub(super) fn try_for_each(
        self,
        groups: &[Group; GROUPS],
        mut visit: impl FnMut(Slot, Tag, usize) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        for (at, (group, lanes)) in groups.iter().zip(self.0).enumerate() {
            let mut lanes = lanes.get();
            while lanes != 0 {
                let lane = lanes.trailing_zeros();
                let [tag, offset] = [&group.tags, &group.offsets].map(|it| it[lane as usize].get());
                visit(Slot::new(at, lane), Tag::parse(tag)?, offset.into())?;
                lanes &= lanes - 1;
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0 == [U16::ZERO; GROUPS]
    }

    pub(super) fn into_iter(self) -> impl Iterator<Item = Slot> {
        let words: [[u8; 8]; GROUPS * LANES / 64] = zerocopy::transmute!(self);
        let (mut at, mut bits) = (0, u64::from_le_bytes(words[0]));
        std::iter::from_fn(move || {
            while bits == 0 {
                at += 1;
                bits = u64::from_le_bytes(*words.get(at)?);
            }
            let slot = Slot((at * 64) as u16 + bits.trailing_zeros() as u16);
            bits &= bits - 1;
            Some(slot)
        })
    }
}
