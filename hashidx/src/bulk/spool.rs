//! Entries set aside in partitions: in memory while they are few, then in a scratch file.

use std::io::{self, ErrorKind::InvalidData};

use pagecache::fs::File;
use twox_hash::XxHash3_64;
use wal::Store;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::format::Entry;

pub(super) const PARTITIONS: usize = 256;

/// Where a block is in the scratch file, which no other process reads. Each block ends with the
/// `Block` of the one written before it, so memory holds only the last of each partition.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Block {
    offset: u64,
    /// Zero for no block.
    bytes: u64,
    checksum: u64,
}

#[derive(Debug)]
pub(super) struct Spool {
    store: Store,
    /// A power of two, like each buffer's capacity, so that no buffer grows past it.
    block_bytes: usize,
    partitions: Vec<(Vec<u8>, Block)>,
    file: Option<Box<dyn File>>,
    file_bytes: u64,
}

impl Spool {
    pub fn new(store: &Store, memory_bytes: usize) -> Self {
        Self {
            store: store.clone(),
            block_bytes: 1 << (memory_bytes / PARTITIONS).ilog2(),
            partitions: vec![(Vec::new(), Block::new_zeroed()); PARTITIONS],
            file: None,
            file_bytes: 0,
        }
    }

    /// After an error the entry is not in the spool, and all others still are.
    #[inline]
    pub fn push(&mut self, partition: usize, entry: Entry<'_>) -> io::Result<()> {
        let room = entry.size() + size_of::<Block>();
        debug_assert!(room <= self.block_bytes, "a block has room for the largest entry");
        if self.partitions[partition].0.len() + room > self.block_bytes {
            self.write_block(partition)?;
        }
        let (buffer, mut lengths) = (&mut self.partitions[partition].0, [0; 4]);
        buffer.reserve_exact((buffer.len() + room).next_power_of_two() - buffer.len());
        let lengths_bytes = entry.put_lengths(&mut lengths);
        for part in [&lengths[..lengths_bytes], entry.key, entry.payload.bytes()] {
            buffer.extend_from_slice(part);
        }
        Ok(())
    }

    /// Appends some of a partition's entries to `into`. Returns `false` once there are no more.
    pub fn pop(&mut self, partition: usize, into: &mut Vec<u8>) -> io::Result<bool> {
        let (buffer, last) = &mut self.partitions[partition];
        if !buffer.is_empty() {
            into.extend_from_slice(&std::mem::take(buffer));
            return Ok(true);
        }
        let Some(file) = self.file.as_ref().filter(|_| last.bytes != 0) else { return Ok(false) };
        let start = into.len();
        into.resize(start + last.bytes as usize, 0);
        file.read_full_at(&mut into[start..], last.offset)?;
        let is_intact = XxHash3_64::oneshot(&into[start..]) == last.checksum;
        let damaged = || io::Error::new(InvalidData, "a block changed after it was written");
        let (entries, earlier) =
            Block::read_from_suffix(into).ok().filter(|_| is_intact).ok_or_else(damaged)?;
        into.truncate(entries.len());
        *last = earlier;
        Ok(true)
    }

    #[cold]
    fn write_block(&mut self, partition: usize) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(self.store.scratch_file()?),
        };
        let (buffer, last) = &mut self.partitions[partition];
        buffer.extend_from_slice(last.as_bytes());
        if let Err(error) = file.write_all_at(buffer, self.file_bytes) {
            buffer.truncate(buffer.len() - size_of::<Block>());
            return Err(error);
        }
        let (offset, bytes) = (self.file_bytes, buffer.len() as u64);
        *last = Block { offset, bytes, checksum: XxHash3_64::oneshot(buffer) };
        self.file_bytes += last.bytes;
        buffer.clear();
        Ok(())
    }
}
