//! A page of a list: values of one key, in the order of their ordinals. A value got the list's next
//! ordinal when it was appended.

use std::mem::offset_of;
use std::ops::Range;

use pagecache::{BODY_BYTES, Body, PageNo};
use static_assertions::const_assert_eq;
use zerocopy::little_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::format::{Kind, Link, Malformed, put_length, take_length, view, view_mut};

const RECORDS_BYTES: usize = BODY_BYTES - size_of::<ListHeader>();
const GAP_BYTES_MAX: usize = 10;

const TRUNCATED: Malformed = Malformed("a value runs past the end of its page");
const DISORDER: Malformed = Malformed("the values of a list are out of order");

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct ListHeader {
    kind: u8,
    reserved: u8,
    used_bytes: U16,
    next: Link,
    id: U64,
    /// The page answers for the ordinals from `start` up to `end`.
    start: U64,
    end: U64,
    /// One past the ordinal of its last value, or `start`.
    after_last: U64,
}

#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct ListPage {
    header: ListHeader,
    /// Each a gap (the number of ordinals skipped before it, in LEB128), a length and a value.
    records: [u8; RECORDS_BYTES],
}

const_assert_eq!(size_of::<ListPage>(), BODY_BYTES);
const_assert_eq!(offset_of!(ListHeader, next), Link::NEXT_OFFSET);

impl ListPage {
    /// The page, if it belongs to list `id`.
    pub fn of(body: &Body, id: u64) -> Result<&Self, Malformed> {
        let page = Self::of_any_list(body).ok().filter(|page| page.id() == id);
        page.ok_or(Malformed("a list leads here, but it is no page of that list"))
    }

    pub fn of_any_list(body: &Body) -> Result<&Self, Malformed> {
        Kind::List.is(body).then(|| view(body)).ok_or(Malformed("not a page of a list"))
    }

    pub fn id(&self) -> u64 {
        self.header.id.get()
    }

    pub fn next(&self) -> Option<PageNo> {
        self.header.next.get()
    }

    pub fn ordinals(&self) -> Range<u64> {
        self.header.start.get()..self.header.end.get()
    }

    pub fn used_bytes(&self) -> usize {
        self.header.used_bytes.get().into()
    }

    /// The values with their ordinals. It ends after the first error.
    pub fn values(&self) -> impl Iterator<Item = Result<(u64, &[u8]), Malformed>> {
        let mut rest = self.records.get(..self.used_bytes()).ok_or(TRUNCATED);
        let mut ordinals = self.ordinals();
        std::iter::from_fn(move || {
            let records = std::mem::replace(&mut rest, Ok(&[]));
            (records != Ok(&[])).then(|| {
                let (gap, records) = take_gap(records?)?;
                let (length, records) = take_length(records)?;
                let (value, records) = records.split_at_checked(length).ok_or(TRUNCATED)?;
                ordinals.start = ordinals.start.saturating_add(gap);
                let ordinal = ordinals.next().ok_or(DISORDER)?;
                rest = Ok(records);
                Ok((ordinal, value))
            })
        })
    }

    /// Like [`ListPage::values`], without those below `floor`, which a stub counts as removed.
    pub fn values_from(&self, floor: u64) -> impl Iterator<Item = Result<(u64, &[u8]), Malformed>> {
        self.values().skip_while(move |value| value.is_ok_and(|(ordinal, _)| ordinal < floor))
    }

    /// Checks that the header agrees with the values.
    pub fn verify(&self) -> Result<(), Malformed> {
        let Range { start, end } = self.ordinals();
        let after_last = self.values().try_fold(start, |_, value| Ok(value?.0 + 1))?;
        (after_last == self.header.after_last.get() && start <= end).then_some(()).ok_or(DISORDER)
    }
}

/// The changes that the log's ops make.
impl ListPage {
    pub(super) fn of_mut(body: &mut Body) -> Result<&mut Self, Malformed> {
        Self::of_any_list(body)?;
        Ok(view_mut(body))
    }

    pub(super) fn append(&mut self, value: &[u8]) -> Result<(), Malformed> {
        let ordinal = self.ordinals().end;
        self.push(ordinal, value)?;
        self.header.end = self.header.after_last;
        Ok(())
    }

    /// Removes the values with the given ascending ordinals. The page
    /// cannot grow: the merged gap is no longer than the gaps and lengths that it replaces.
    pub(super) fn remove(&mut self, ordinals: &[U64]) -> Result<(), Malformed> {
        let old = self.clone();
        self.records.fill(0);
        (self.header.used_bytes, self.header.after_last) = (U16::ZERO, self.header.start);
        let mut removed = ordinals.iter().peekable();
        for value in old.values() {
            let (ordinal, value) = value?;
            if removed.next_if(|removed| removed.get() == ordinal).is_none() {
                self.push(ordinal, value)?;
            }
        }
        removed.next().map_or(Ok(()), |_| Err(Malformed("no value to remove")))
    }

    /// Takes over the values and the successor of the page after this one.
    pub(super) fn absorb(&mut self, next: &Self) -> Result<(), Malformed> {
        for value in next.values() {
            let (ordinal, value) = value?;
            self.push(ordinal, value)?;
        }
        (self.header.end, self.header.next) = (next.header.end, next.header.next);
        Ok(())
    }

    fn push(&mut self, ordinal: u64, value: &[u8]) -> Result<(), Malformed> {
        let gap = ordinal.checked_sub(self.header.after_last.get()).ok_or(DISORDER)?;
        let mut prefix = [0; GAP_BYTES_MAX + 2];
        let gap_bytes = put_gap(gap, &mut prefix);
        let prefix_bytes = gap_bytes + put_length(value.len(), &mut prefix[gap_bytes..]);
        let used = self.used_bytes()..self.used_bytes() + prefix_bytes + value.len();
        let record = self.records.get_mut(used.clone()).ok_or(Malformed("no room for a value"))?;
        record[..prefix_bytes].copy_from_slice(&prefix[..prefix_bytes]);
        record[prefix_bytes..].copy_from_slice(value);
        self.header.used_bytes.set(used.end as u16);
        self.header.after_last.set(ordinal.checked_add(1).ok_or(DISORDER)?);
        Ok(())
    }
}

fn take_gap(bytes: &[u8]) -> Result<(u64, &[u8]), Malformed> {
    let last = bytes.iter().take(GAP_BYTES_MAX).position(|byte| *byte < 0x80).ok_or(TRUNCATED)?;
    let (digits, rest) = bytes.split_at(last + 1);
    Ok((digits.iter().rfold(0, |gap, digit| gap << 7 | u64::from(digit & 0x7f)), rest))
}

fn put_gap(mut gap: u64, into: &mut [u8]) -> usize {
    let mut last = 0;
    while gap >= 0x80 {
        into[last] = gap as u8 | 0x80;
        (gap, last) = (gap >> 7, last + 1);
    }
    into[last] = gap as u8;
    last + 1
}
