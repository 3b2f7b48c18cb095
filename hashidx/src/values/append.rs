//! Adding records to the value pages, in the same commit as the entries that point to them.

use pagecache::PageNo;
use smallvec::SmallVec;
use wal::{Change, Held};
use zerocopy::IntoBytes;

use super::record::Record;
use super::usage::{CLEANER_LANE, Usage};
use super::value::{Placement, Value};
use crate::error::{Result, unless_cut_off};
use crate::file::IndexFile;
use crate::format::{
    DEAD_BYTES, Entry, Extent, FRAGMENTS_BYTES, Head, KeyHash, NARROW_BYTES_MAX, Owner, Pointer,
    ValuePage, WideHeader, ops,
};

/// Stages records in one commit. It waits for no latch, so it comes after all that do.
pub(crate) struct Appender<'a> {
    file: &'a IndexFile,
    usage: &'a Usage,
    /// Set if it moves records for the cleaner, which should go to pages before this one.
    cleaning_below: Option<PageNo>,
    lane: usize,
    tail: Option<Tail>,
    filled: SmallVec<[Tail; 2]>,
}

#[derive(Clone, Copy)]
struct Tail {
    page: PageNo,
    held: Held,
    /// With what is staged.
    used_bytes: usize,
}

impl<'a> Appender<'a> {
    #[inline]
    pub fn new(file: &'a IndexFile, usage: &'a Usage) -> Self {
        Self { file, usage, cleaning_below: None, lane: 0, tail: None, filled: SmallVec::new() }
    }

    pub fn for_cleaner(file: &'a IndexFile, usage: &'a Usage, below: PageNo) -> Self {
        Self { cleaning_below: Some(below), ..Self::new(file, usage) }
    }

    /// A pointer, with the key's hash, to a record of `key` and `value`: a new one, unless `value`
    /// is stored already.
    pub fn store(
        &mut self,
        change: &mut Change<'a>,
        (hash, key): (KeyHash, &[u8]),
        value: Value<'_>,
    ) -> Result<Pointer> {
        match (value, value.placement(key)) {
            (Value::Stored(Record { origin: Some(origin), .. }), _) => {
                Ok(Pointer { hash: hash.0, ..*origin })
            }
            (Value::Stored(record), _) => self.append(change, hash, record),
            (Value::Spilled(spilled), _) => {
                change.take(&spilled.claim);
                self.append(change, hash, &spilled.record)
            }
            (Value::Bytes(_), Placement::Unspilled) => unreachable!("a writer spills first"),
            (Value::Bytes(value), Placement::Wide) => {
                self.append(change, hash, &Record::of_pair(key, value))
            }
            (Value::Bytes(value), _) => self.append_narrow(change, hash, key, value),
        }
    }

    /// Stages a copy of a record's head.
    pub fn append(
        &mut self,
        change: &mut Change<'a>,
        hash: KeyHash,
        record: &Record,
    ) -> Result<Pointer> {
        let Head { shape, front, back, .. } = record.head();
        if record.is_narrow() {
            return self.append_narrow(change, hash, front, back);
        }
        let owner = Owner { key: hash, value: record.value_hash(&self.file.settings) };
        let mut add = |bytes: &[u8], room_min: usize| {
            let tail =
                self.tail_with(change, room_min.min(size_of::<WideHeader>() + bytes.len()))?;
            let room = FRAGMENTS_BYTES - tail.used_bytes - size_of::<WideHeader>();
            let bytes = &bytes[..bytes.len().min(room)];
            ops::append_wide(change, tail.held, WideHeader::new(owner, bytes.len()), bytes);
            Result::<_>::Ok((self.take(change, size_of::<WideHeader>() + bytes.len()), bytes.len()))
        };
        // A record is split only where that saves more than a narrow one could waste.
        let (first, written) = add(record.head_bytes(), NARROW_BYTES_MAX)?;
        let rest = Some(&record.head_bytes()[written..]).filter(|rest| !rest.is_empty());
        let rest = rest.map(|rest| add(rest, usize::MAX)).transpose()?.map(|(extent, _)| extent);
        Ok(Pointer::wide(hash.0, first, rest, shape.parts() as u32))
    }

    fn append_narrow(
        &mut self,
        change: &mut Change<'a>,
        hash: KeyHash,
        key: &[u8],
        value: &[u8],
    ) -> Result<Pointer> {
        let size = Entry::of_value(key, value).size();
        let tail = self.tail_with(change, size)?;
        ops::append_narrow(change, tail.held, key, value);
        let first = self.take(change, size);
        Ok(Pointer::narrow(hash.0, first, self.file.settings.checksum(value)))
    }

    /// Whether a narrow record needs no new page. Staging it then leaves no trace outside the change.
    #[inline]
    pub fn has_room(&mut self, change: &mut Change<'a>, key: &[u8], value: &[u8]) -> Result<bool> {
        Ok(self.present_tail_with(change, Entry::of_value(key, value).size())?.is_some())
    }

    /// Lets go of its pages, in a change that has committed them and goes on.
    pub fn release(self, change: &mut Change<'a>) {
        self.filled.into_iter().chain(self.tail).for_each(|tail| change.release(tail.held));
    }

    /// The pages that it has filled, if there are several, as in a load.
    pub fn loaded_pages(&self) -> Vec<PageNo> {
        self.filled.iter().map(|full| full.page).filter(|_| self.filled.len() > 1).collect()
    }

    /// Counts the next `bytes` of the tail as live.
    fn take(&mut self, change: &mut Change<'a>, bytes: usize) -> Extent {
        let tail = self.tail.as_mut().expect("room was made");
        let offset = (ValuePage::START + tail.used_bytes) as u16;
        tail.used_bytes += bytes;
        change.tally(self.file, DEAD_BYTES, -(bytes as i64));
        Extent { page: tail.page, offset, bytes: bytes as u16 }
    }

    #[inline]
    fn tail_with(&mut self, change: &mut Change<'a>, room: usize) -> Result<Tail> {
        self.present_tail_with(change, room)?.map_or_else(|| self.start_page(change), Ok)
    }

    #[inline]
    fn present_tail_with(&mut self, change: &mut Change<'a>, room: usize) -> Result<Option<Tail>> {
        if self.tail.is_none() {
            self.tail = self.find_tail(change)?;
        }
        Ok(self.tail.filter(|tail| tail.used_bytes + room <= FRAGMENTS_BYTES))
    }

    /// Settles on the first lane that nobody is using, and returns its page if it has one.
    fn find_tail(&mut self, change: &mut Change<'a>) -> Result<Option<Tail>> {
        for lane in Usage::lanes(self.cleaning_below.map(|_| CLEANER_LANE)) {
            self.lane = lane;
            let Some(page) = self.usage.tail(lane).filter(|&it| self.is_low(it)) else { break };
            let held_before = change.held_pages();
            let held = match change.latch_now(self.file, self.file.locate(page)) {
                Some(held) => Some(held),
                None if !self.file.is_in_use(page) => break,
                None => match unless_cut_off(change.try_latch(self.file, page)) {
                    Ok(Some(held)) => held,
                    // A damaged page must not stop all writes.
                    Err(error) if !error.is_damage() => return Err(error),
                    _ => break,
                },
            };
            let Some(held) = held else { continue };
            match ValuePage::of(change.page(held)) {
                Ok(tail) if self.file.is_in_use(page) => {
                    return Ok(Some(Tail { page, held, used_bytes: tail.used_bytes() }));
                }
                // The page may be one that the change holds for another purpose.
                _ if change.held_pages() == held_before => break,
                _ => {
                    change.release(held);
                    break;
                }
            }
        }
        Ok(None)
    }

    /// Whether `tail` suits the cleaner. Any does if a new page would be no better.
    fn is_low(&self, tail: PageNo) -> bool {
        self.cleaning_below
            .is_none_or(|below| tail < below || !self.file.has_free_page_before(below))
    }

    #[cold]
    fn start_page(&mut self, change: &mut Change<'a>) -> Result<Tail> {
        let (page, held) = match self.cleaning_below {
            Some(_) => change.allocate(self.file)?,
            None => self.file.allocate(change).map(|fresh| (fresh.page, fresh.held))?,
        };
        change.write(held, 0, ValuePage::new_header().as_bytes());
        change.tally(self.file, DEAD_BYTES, FRAGMENTS_BYTES as i64);
        if let Some(full) = self.tail {
            self.usage.add_dead(full.page, FRAGMENTS_BYTES - full.used_bytes);
            self.filled.push(full);
        }
        self.usage.set_tail(self.lane, page);
        Ok(*self.tail.insert(Tail { page, held, used_bytes: 0 }))
    }
}
