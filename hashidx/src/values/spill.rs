//! Writing the parts of a large record, before the commit that makes it an entry.
//!
//! The parts go to pages that are claimed, and stay free until that commit. So a value may exceed
//! the cache and the log's largest record, and a crash or an error leaves nothing to clean up.

use std::io::Read;

use pagecache::PageNo;
use wal::Claim;
use zerocopy::IntoBytes;

use super::record::Record;
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::{Link, PART_BYTES, PartHeader, Shape, VALUE_BYTES_MAX, ValueHasher, random};

const PARTS_PER_COMMIT_MAX: usize = 16;

#[derive(Debug)]
pub(crate) struct Spilled<'f> {
    pub record: Record,
    pub claim: Claim<'f>,
}

impl<'f> Spilled<'f> {
    /// Reads `value` to its end. If that comes soon, the record has no parts.
    pub fn write(file: &'f IndexFile, key: &[u8], value: impl Read) -> Result<Self> {
        let mut writer = PartWriter { file, claim: file.claim(), id: random() };
        // So few that hundreds of writers fit in the cache, and none needs a reservation.
        let per_commit = (file.store.pool().frames() / 256).clamp(1, PARTS_PER_COMMIT_MAX);
        let (front, long_key) = key.split_at(Shape::front_bytes(key.len()));
        let (mut value, mut hasher) = (value.take(0), ValueHasher::new(file.settings.seed));
        let (mut pending, mut links, mut value_bytes) = (long_key.to_vec(), Vec::new(), 0);
        loop {
            let (start, wanted) = (pending.len(), per_commit * PART_BYTES);
            pending.reserve(wanted);
            value.set_limit(wanted as u64);
            let read = value.read_to_end(&mut pending).map_err(Error::Source)?;
            hasher.add(&pending[start..]);
            value_bytes += read;
            Error::check_size("value", value_bytes, VALUE_BYTES_MAX)?;

            let (whole, rest) = (pending.len() / PART_BYTES, pending.len() % PART_BYTES);
            let is_last = read < wanted;
            let keeps_rest = !is_last || Shape::has_room(links.len() + whole, front.len() + rest);
            let end = pending.len() - if keeps_rest { rest } else { 0 };
            for bytes in pending[..end].chunks(wanted) {
                writer.write(bytes, PartHeader::of_part, &mut links)?;
            }
            pending.drain(..end);
            if is_last {
                break;
            }
        }
        let parts = links.len();
        if Shape::needs_tables(parts) {
            for table in std::mem::take(&mut links).as_bytes().chunks(PART_BYTES) {
                writer.write(table, PartHeader::of_table, &mut links)?;
            }
        }
        let shape =
            Shape::new(key.len(), value_bytes, parts, if parts > 0 { writer.id } else { 0 });
        let pieces = [shape.as_bytes(), links.as_bytes(), front, &pending];
        Ok(Self { record: Record::new(&pieces, Some(hasher.finish())), claim: writer.claim })
    }
}

struct PartWriter<'f> {
    file: &'f IndexFile,
    claim: Claim<'f>,
    id: u64,
}

impl PartWriter<'_> {
    /// Commits `bytes` to as many pages as they take, and adds those to `links`.
    fn write(
        &mut self,
        bytes: &[u8],
        header: fn(u64, usize) -> PartHeader,
        links: &mut Vec<Link>,
    ) -> Result<()> {
        let (file, first) = (self.file, links.len());
        let add = |_| file.retry_for_space(|| file.add_to_claim(&mut self.claim));
        let pages = bytes.chunks(PART_BYTES).map(add).collect::<Result<Vec<PageNo>>>()?;
        file.retry_for_space(|| {
            let mut change = file.change();
            for ((number, &page), bytes) in (first..).zip(&pages).zip(bytes.chunks(PART_BYTES)) {
                let held = change.latch_blank(file, page)?;
                change.write(held, 0, header(self.id, number).as_bytes());
                change.write(held, size_of::<PartHeader>(), bytes);
            }
            Ok(change.commit_step()?)
        })?;
        file.write_behind(pages.iter().copied());
        links.extend(pages.into_iter().map(|page| Link::to(Some(page))));
        Ok(())
    }
}
