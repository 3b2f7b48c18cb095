//! A few keys of an index, at a small and bounded cost.

use super::view::IndexView;
use crate::error::Result;
use crate::format::{Bucket, Key};
use crate::values::Record;

const KEYS_MAX: usize = 8;
const BUCKETS_MAX: u32 = 64;

impl IndexView<'_> {
    /// It reads no large value, and may find no key in an index that is nearly empty.
    pub fn sample_keys(self) -> Result<Vec<Vec<u8>>> {
        let mut keys = Vec::new();
        for bucket in (0..self.file.meta()?.buckets.get().min(BUCKETS_MAX)).map(Bucket) {
            let bucket = self.buckets.read_in(self.file, bucket.first_hash())?;
            let mut pointers = Vec::new();
            bucket.for_each_entry(|_, found| {
                match found.entry.key {
                    _ if keys.len() + pointers.len() == KEYS_MAX => {}
                    Key::Inline(key) => keys.push(key.to_vec()),
                    outside => pointers.extend(outside.pointer()),
                }
                Ok(())
            })?;
            for pointer in pointers {
                keys.push(Record::load(&mut &bucket, pointer)?.key(&mut &bucket)?.into_owned());
            }
            if keys.len() == KEYS_MAX {
                break;
            }
        }
        Ok(keys)
    }
}
