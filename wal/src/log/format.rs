//! The bytes of a segment file. `docs/formats.md` describes them in prose.

use std::fmt;

use static_assertions::const_assert_eq;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The length of the largest record: 64 MiB.
pub const RECORD_BYTES_MAX: usize = 64 << 20;

/// What a record takes in the log besides its own bytes.
pub const FRAMING_BYTES: usize = 8;

const VERSION: u32 = 1;

/// The length of the largest mirror.
pub(super) const MIRROR_BYTES_MAX: usize = 1 << 20;

/// Where a segment's records begin: its header has a sector to itself.
pub(super) const RECORDS_OFFSET: u64 = 512;

/// Where a segment's header keeps its [`Mark`].
pub(super) const HEADER_MARK_OFFSET: u64 = 32;

/// The size and the alignment of a [`Mark`], which therefore never straddles two sectors.
pub(super) const MARK_BYTES: usize = 16;

/// The most that a write puts after its last record: padding, and a [`Mark`].
pub(super) const TRAILER_BYTES: usize = 2 * MARK_BYTES;

const_assert_eq!(size_of::<RecordHeader>(), FRAMING_BYTES);
const_assert_eq!(size_of::<Mark>(), MARK_BYTES);
const_assert_eq!(size_of::<SegmentHeader>() as u64, HEADER_MARK_OFFSET);

/// Tells one log from another. Every checksum in a log depends on its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LogId(u64);

impl LogId {
    /// Wraps a plain number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// An id that no other log is likely to have.
    pub fn random() -> Self {
        Self(crate::dirs::unique_number())
    }

    /// The plain number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
const ODD_INVERSE: u64 = 0xf1de_83e1_9937_733d;

const_assert_eq!(ODD.wrapping_mul(ODD_INVERSE), 1);

/// A bijection in which every input bit reaches the high half of the output.
fn scramble(word: u64) -> u64 {
    let word = word.wrapping_mul(ODD);
    (word ^ (word >> 32)).wrapping_mul(ODD)
}

fn unscramble(word: u64) -> u64 {
    let word = word.wrapping_mul(ODD_INVERSE);
    (word ^ (word >> 32)).wrapping_mul(ODD_INVERSE)
}

/// Binds a checksum to one epoch of one log.
#[derive(Clone, Copy, Debug)]
pub(super) struct Salt(pub(super) u64);

impl Salt {
    pub(super) fn new(id: LogId, epoch: u64) -> Self {
        Self(scramble(scramble(id.0).wrapping_add(epoch)))
    }
}

/// What precedes the bytes of each record.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct RecordHeader {
    word: U32,
    check: U32,
}

impl RecordHeader {
    const LEN: u32 = (1 << 27) - 1;
    /// The next record belongs to the same group.
    const CONTINUES: u32 = 1 << 27;
    /// The value of the remaining bits, which rules out runs of zeros, of ones and of ASCII.
    const TAG: u32 = 0b1010 << 28;
    /// The byte that holds the tag, and so is never zero.
    pub(super) const TAG_OFFSET: u64 = 3;

    pub(super) fn new(salt: Salt, start: u64, len: usize, continues: bool, crc: u32) -> Self {
        let word = Self::TAG | if continues { Self::CONTINUES } else { 0 } | len as u32;
        Self { word: word.into(), check: Self::check(salt, start, word, crc).into() }
    }

    /// The length that the header claims, if it could be a header at all.
    pub(super) fn claimed_len(self) -> Option<usize> {
        let len = (self.word.get() & Self::LEN) as usize;
        let tag = self.word.get() & !(Self::LEN | Self::CONTINUES);
        (tag == Self::TAG && len <= RECORD_BYTES_MAX).then_some(len)
    }

    pub(super) fn continues(self) -> bool {
        self.word.get() & Self::CONTINUES != 0
    }

    /// Whether this header was made at `start` for bytes whose checksum is `crc`.
    pub(super) fn matches(self, salt: Salt, start: u64, crc: u32) -> bool {
        self.check.get() == Self::check(salt, start, self.word.get(), crc)
    }

    /// The costly part, `crc`, needs no position, so an appender computes it before it reserves.
    fn check(salt: Salt, start: u64, word: u32, crc: u32) -> u32 {
        let binding = (salt.0 ^ start).wrapping_add(scramble(word.into()));
        crc ^ (scramble(binding) >> 32) as u32
    }
}

/// A statement that the log was synced up to a position, or in the mirror, copied. It has its own
/// check, so recovery can trust one wherever it lies, without parsing the records before it.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Mark {
    synced: U64,
    check: U64,
}

impl Mark {
    pub(super) fn new(salt: Salt, synced: u64) -> Self {
        Self { synced: synced.into(), check: (!scramble(salt.0 ^ synced)).into() }
    }

    /// The offset, the epoch and the position of each slot in `bytes`, which start aligned, that
    /// could be a mark of at most `limit`.
    /// Other bytes give a random epoch, so a plausible epoch is the check.
    pub(super) fn candidates(
        id: LogId,
        bytes: &[u8],
        limit: u64,
    ) -> impl Iterator<Item = (u64, u64, u64)> {
        let (slots, _) = bytes.as_chunks::<MARK_BYTES>();
        let marks = slots.iter().map(|slot| -> Self { zerocopy::transmute!(*slot) });
        let slots = (0..).step_by(MARK_BYTES).zip(marks);
        slots.filter(move |(_, it)| it.check != 0 && it.synced.get() <= limit).map(
            move |(at, mark)| {
                let salt = unscramble(!mark.check.get()) ^ mark.synced.get();
                (at, unscramble(salt).wrapping_sub(scramble(id.0)), mark.synced.get())
            },
        )
    }
}

/// What follows the last record: zeros up to a mark's alignment, and a mark.
pub(super) struct Trailer([u8; TRAILER_BYTES]);

impl Trailer {
    pub(super) fn new(salt: Salt, synced: u64) -> Self {
        let mut bytes = [0; TRAILER_BYTES];
        bytes[MARK_BYTES..].copy_from_slice(Mark::new(salt, synced).as_bytes());
        Self(bytes)
    }

    /// The bytes to write at `offset` in a segment file.
    pub(super) fn at(&self, offset: u64) -> &[u8] {
        &self.0[MARK_BYTES - offset.wrapping_neg() as usize % MARK_BYTES..]
    }
}

/// The first bytes of a segment file.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct SegmentHeader {
    magic: [u8; 8],
    version: U32,
    segment_bytes: U32,
    id: U64,
    pub(super) start: U64,
}

impl SegmentHeader {
    const MAGIC: [u8; 8] = *b"dbpt.seg";

    /// The reader knows every field beforehand and compares them all, so there is no checksum.
    pub(super) fn new(id: LogId, segment_bytes: u64, start: u64) -> Self {
        Self {
            magic: Self::MAGIC,
            version: VERSION.into(),
            segment_bytes: (segment_bytes as u32).into(),
            id: id.0.into(),
            start: start.into(),
        }
    }

    /// Whether the log `id` wrote this header, or may have been about to.
    pub(super) fn may_belong_to(&self, id: LogId) -> bool {
        let is_begun = self.magic == Self::MAGIC && (self.id == id.0 || self.id == 0);
        is_begun || self.as_bytes().iter().all(|&byte| byte == 0)
    }

    pub(super) fn newer_version(&self) -> Option<u32> {
        Some(self.version.get()).filter(|&version| self.magic == Self::MAGIC && version > VERSION)
    }
}
