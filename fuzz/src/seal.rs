//! Checksums, as `docs/formats.md` describes them. Bytes too short for theirs are left as they are.

use crc_fast::crc32_iscsi;
use pagecache::PAGE_BYTES;
use twox_hash::XxHash3_64;

pub const PAGE_HEADER_BYTES: usize = PAGE_BYTES - pagecache::BODY_BYTES;
pub const STREAM_HEADER_BYTES: usize = 40;

fn u32_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn put_crc(bytes: &mut [u8], at: usize, covered: std::ops::Range<usize>) -> Option<()> {
    let crc = crc32_iscsi(bytes.get(covered)?);
    *bytes.get_mut(at..)?.first_chunk_mut()? = crc.to_le_bytes();
    Some(())
}

/// A page of the store's first file, from its body.
pub fn page(number: u32, lsn: u64, body: &[u8]) -> Vec<u8> {
    let (version, file) = (1u16.to_le_bytes(), 1u32.to_le_bytes());
    let mut page =
        [&[0; 6][..], &version, &file, &number.to_le_bytes(), &lsn.to_le_bytes(), body].concat();
    page.resize(PAGE_BYTES, 0);
    let hash = XxHash3_64::oneshot(&page[6..]);
    page[..6].copy_from_slice(&hash.to_le_bytes()[..6]);
    page
}

pub fn store_control(bytes: &mut [u8]) {
    u32_at(bytes, 16).and_then(|body_bytes| put_crc(bytes, 8, 12..32 + body_bytes));
}

pub fn log_control(bytes: &mut [u8]) {
    let end = u32_at(bytes, 52).map(|epochs| 56 + 16 * epochs);
    end.and_then(|end| put_crc(bytes, end, 0..end));
}

/// The payload is as much of what follows the header as the header claims.
pub fn stream_frame(bytes: &mut [u8]) {
    let end = u32_at(bytes, 12).map(|payload_bytes| STREAM_HEADER_BYTES + payload_bytes);
    end.and_then(|end| put_crc(bytes, 32, STREAM_HEADER_BYTES..end));
    put_crc(bytes, 36, 0..36);
}

fn mix(word: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let word = word.wrapping_mul(ODD);
    (word ^ word >> 32).wrapping_mul(ODD)
}

/// What binds checksums to one epoch of one log.
#[derive(Clone, Copy)]
pub struct Salt(u64);

impl Salt {
    pub fn new(log: wal::LogId, epoch: u64) -> Self {
        Self(mix(mix(log.get()).wrapping_add(epoch)))
    }

    pub fn mark(self, synced: u64) -> Vec<u8> {
        [synced, !mix(self.0 ^ synced)].map(u64::to_le_bytes).concat()
    }

    /// `record` in its frame, for the position `start`.
    pub fn framed(self, start: u64, continues: bool, record: &[u8]) -> Vec<u8> {
        let word = 0b1010 << 28 | u32::from(continues) << 27 | record.len() as u32;
        let binding = mix((self.0 ^ start).wrapping_add(mix(word.into())));
        let check = crc32_iscsi(record) ^ (binding >> 32) as u32;
        [&word.to_le_bytes(), &check.to_le_bytes(), record].concat()
    }
}
