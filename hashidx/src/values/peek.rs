//! Reading a narrow record without loading its page, so that value pages which are read once do not
//! push the buckets out of the cache.
//!
//! The pointer comes from a page that was verified, and vouches for the bytes. Whatever disagrees
//! with it is read again through the cache, which names any damage.

use pagecache::BODY_BYTES;
use wal::Located;

use crate::format::{NARROW_BYTES_MAX, Pointer, Settings, take_length};

const LENGTHS_BYTES_MAX: usize = 4;

/// A narrow pointer, and the page that it leads to.
type RecordAt<'a> = (Located<'a>, Pointer);

/// Room for a narrow record.
pub(crate) struct Peek([u8; NARROW_BYTES_MAX]);

impl Peek {
    pub fn new() -> Self {
        Self([0; _])
    }

    /// The value, if `record` is sound and is of `key`, and its page, which is not cached, is not worth that.
    pub fn value_of(
        &mut self,
        settings: &Settings,
        record: RecordAt<'_>,
        key: &[u8],
    ) -> Option<&[u8]> {
        let (page, pointer) = record;
        (pointer.is_narrow && !page.load_if_worthwhile()).then_some(())?;
        let (value_bytes, value) = self.after_key(record, key, NARROW_BYTES_MAX)?;
        (value.len() == value_bytes && settings.checksum(value) == pointer.checksum)
            .then_some(value)
    }

    /// Whether `record`, whose pointer has the hash of `key`, is seen to have that key.
    pub fn has_key(&mut self, record: RecordAt<'_>, key: &[u8]) -> bool {
        self.after_key(record, key, 0).is_some()
    }

    /// The length of the value, and at least the `wanted` bytes of it.
    fn after_key(
        &mut self,
        (page, pointer): RecordAt<'_>,
        key: &[u8],
        wanted: usize,
    ) -> Option<(usize, &[u8])> {
        let offset = usize::from(pointer.first.offset);
        let bytes = usize::from(pointer.first.bytes).min(LENGTHS_BYTES_MAX + key.len() + wanted);
        let record = self.0.get_mut(..bytes).filter(|_| offset + bytes <= BODY_BYTES)?;
        page.read_unverified(offset, record).then_some(())?;
        let (key_bytes, rest) = take_length(record).ok()?;
        let (code, rest) = take_length(rest).ok()?;
        Some((code.checked_sub(1)?, rest.strip_prefix(key).filter(|_| key_bytes == key.len())?))
    }
}
