//! The records that begin and end a long change.

use pagecache::FileId;
use zerocopy::IntoBytes;
use zerocopy::little_endian::I64;

use super::file::Tally;
use super::free_pages::FreePages;
use super::wire::{Input, Malformed, put_number};

const JOIN: u8 = 40;
const COMMIT: u8 = 41;
const ROLL_BACK: u8 = 42;

/// Between a file's `Join` and the next of the other two, every record about that file is a step.
#[derive(Clone, Copy, Debug)]
pub enum Long<'a> {
    /// Has a [`Joined`].
    Join(&'a [u8]),
    Commit,
    RollBack,
}

impl<'a> Long<'a> {
    pub const COMMIT_RECORD: &'static [u8] = &[COMMIT];
    pub const ROLL_BACK_RECORD: &'static [u8] = &[ROLL_BACK];

    /// `None` for a record of another kind.
    #[inline]
    pub fn decode(record: &'a [u8]) -> Option<Self> {
        match record {
            [JOIN, joined @ ..] => Some(Self::Join(joined)),
            [COMMIT] => Some(Self::Commit),
            [ROLL_BACK] => Some(Self::RollBack),
            _ => None,
        }
    }
}

/// A file as it joined a long change, which is what a rollback returns to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Joined {
    pub file: FileId,
    pub pages: u32,
    pub tallies: [i64; Tally::COUNT],
    pub free: FreePages,
}

impl Joined {
    /// The whole record.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = vec![JOIN];
        put_number(&mut out, self.file.get().into());
        put_number(&mut out, self.pages.into());
        out.extend_from_slice(self.tallies.map(I64::new).as_bytes());
        self.free.encode(&mut out);
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let input = &mut Input(bytes);
        let (file, pages) = (FileId::new(input.number()?), input.number()?);
        let tallies = input.fixed::<[I64; Tally::COUNT]>()?.map(I64::get);
        Ok(Self { file, pages, tallies, free: FreePages::decode(input, pages)? })
    }
}
