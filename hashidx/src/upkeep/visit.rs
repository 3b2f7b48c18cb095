//! Latching one bucket after another for work of any length.

use crate::bucket::{Buckets, Chain};
use crate::error::Result;
use crate::file::DISK_FULL_RETRIES;
use crate::format::{Bucket, KeyHash};

/// Latches each bucket in turn, those added meanwhile too.
pub(super) fn for_each_chain(
    buckets: &Buckets,
    mut visit: impl FnMut(&mut Chain<'_, '_>, Bucket) -> Result<()>,
) -> Result<()> {
    buckets.meta()?;
    let mut all = (0..).take_while(|&bucket| bucket < buckets.directory.buckets()).map(Bucket);
    all.try_for_each(|bucket| with_chain(buckets, bucket.first_hash(), &mut visit))
}

/// Latches the bucket of `hash` for `work`, which must be able to resume where it was stopped.
/// Long work is refused when the log needs a checkpoint, and then lets go to wait for it.
pub(super) fn with_chain(
    buckets: &Buckets,
    hash: KeyHash,
    mut work: impl FnMut(&mut Chain<'_, '_>, Bucket) -> Result<()>,
) -> Result<()> {
    let (file, mut tries_without_progress) = (&buckets.file, 0);
    loop {
        let mut change = file.store.change();
        let (primary, range) = buckets.latch(&mut change, hash)?;
        let (before, may_retry) =
            (file.store.position(), tries_without_progress < DISK_FULL_RETRIES);
        match work(&mut buckets.chain(&mut change, primary), range.bucket) {
            Err(error) if error.is_back_pressure() => {}
            Err(error) if may_retry && file.may_find_space(&error) => {
                let has_progress = change.position() > before;
                tries_without_progress = if has_progress { 0 } else { tries_without_progress + 1 };
            }
            outcome => return outcome,
        }
    }
}
