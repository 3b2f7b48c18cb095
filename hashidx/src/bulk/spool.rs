//! Entries set aside in partitions, in their order: in memory while they are few, then in a scratch
//! file, which no other process reads.

use std::hash::Hasher;
use std::io::{self, ErrorKind::InvalidData, Read};

use pagecache::fs::File;
use twox_hash::XxHash3_64;
use wal::Store;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::{Error, Result};
use crate::format::{INLINE_BYTES_MAX, KeyHash, VALUE_BYTES_MAX};

pub(super) const PARTITIONS: usize = 256;

/// An entry starts with two lengths. This one in place of the key's says that a [`Large`] follows.
const LARGE: u16 = u16::MAX;

/// What each block ends with. Its successor's place is chosen in advance, so memory holds only the
/// two ends of each partition.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Trailer {
    next: u64,
    entry_bytes: u64,
    checksum: u64,
}

/// A key and its value that lie in the file by themselves.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Large {
    pub hash: u64,
    offset: u64,
    pub key_bytes: u32,
    value_bytes: u32,
    checksum: u64,
}

pub(super) enum Spooled<'r> {
    Small { key: &'r [u8], value: &'r [u8] },
    Large(Large),
}

impl<'r> Spooled<'r> {
    /// The entry at the start of what [`Spool::pop`] gave, and its size.
    #[inline]
    pub fn parse(bytes: &'r [u8]) -> (Self, usize) {
        const INTACT: &str = "the spool checksums its entries";
        let ([key_bytes, value_bytes], rest) = <[u16; 2]>::read_from_prefix(bytes).expect(INTACT);
        if key_bytes == LARGE {
            return (
                Self::Large(Large::read_from_prefix(rest).expect(INTACT).0),
                4 + size_of::<Large>(),
            );
        }
        let (key, rest) = rest.split_at(key_bytes.into());
        (
            Self::Small { key, value: &rest[..value_bytes.into()] },
            4 + key.len() + usize::from(value_bytes),
        )
    }
}

#[derive(Clone, Debug, Default)]
struct Partition {
    buffer: Vec<u8>,
    /// Where its first unread block is, and where its next one will go.
    blocks: Option<(u64, u64)>,
}

#[derive(Debug)]
pub(super) struct Spool {
    store: Store,
    /// A power of two, like each buffer's capacity, so that no buffer grows past it.
    block_bytes: usize,
    partitions: Vec<Partition>,
    file: Option<Box<dyn File>>,
    file_bytes: u64,
}

impl Spool {
    pub fn new(store: &Store, memory_bytes: usize) -> Self {
        Self {
            store: store.clone(),
            block_bytes: 1 << (memory_bytes / PARTITIONS).ilog2(),
            partitions: vec![Partition::default(); PARTITIONS],
            file: None,
            file_bytes: 0,
        }
    }

    /// After an error the entry is not in the spool, and all others still are.
    #[inline]
    pub fn push(&mut self, hash: KeyHash, key: &[u8], value: &[u8]) -> Result<()> {
        if key.len() + value.len() > INLINE_BYTES_MAX {
            return self.push_from(hash, key, value).map(drop);
        }
        let lengths = [key.len() as u16, value.len() as u16];
        self.append(hash, [lengths.as_bytes(), key, value]).map_err(Error::Scratch)
    }

    /// Like [`Spool::push`], and returns the value's size.
    pub fn push_from(&mut self, hash: KeyHash, key: &[u8], value: impl Read) -> Result<usize> {
        let (offset, mut hasher, mut bytes) = (self.file_bytes, XxHash3_64::new(), 0);
        let (mut source, mut piece) = (key.chain(value).take(0), Vec::new());
        let file = self.file().map_err(Error::Scratch)?;
        loop {
            piece.clear();
            source.set_limit(256 << 10);
            if source.read_to_end(&mut piece).map_err(Error::Source)? == 0 {
                break;
            }
            Error::check_size(
                "value",
                (bytes + piece.len()).saturating_sub(key.len()),
                VALUE_BYTES_MAX,
            )?;
            file.write_all_at(&piece, offset + bytes as u64).map_err(Error::Scratch)?;
            hasher.write(&piece);
            bytes += piece.len();
        }
        self.file_bytes += bytes as u64;
        let (key_bytes, value_bytes) = (key.len() as u32, (bytes - key.len()) as u32);
        let large =
            Large { hash: hash.0, offset, key_bytes, value_bytes, checksum: hasher.finish() };
        self.append(hash, [[LARGE, 0].as_bytes(), large.as_bytes(), &[]])
            .map_err(Error::Scratch)?;
        Ok(bytes - key.len())
    }

    #[inline]
    fn append(&mut self, hash: KeyHash, pieces: [&[u8]; 3]) -> io::Result<()> {
        // The low bits, so that a partition's buckets are a small part of the index.
        let partition = hash.0 as usize % PARTITIONS;
        let room = pieces.iter().map(|piece| piece.len()).sum::<usize>() + size_of::<Trailer>();
        debug_assert!(room <= self.block_bytes, "a block has room for the largest entry");
        if self.partitions[partition].buffer.len() + room > self.block_bytes {
            self.write_block(partition)?;
        }
        let buffer = &mut self.partitions[partition].buffer;
        buffer.reserve_exact((buffer.len() + room).next_power_of_two() - buffer.len());
        pieces.iter().for_each(|piece| buffer.extend_from_slice(piece));
        Ok(())
    }

    /// Appends a partition's oldest entries to `into`. Returns `false` if those were the last.
    pub fn pop(&mut self, partition: usize, into: &mut Vec<u8>) -> io::Result<bool> {
        let Partition { buffer, blocks } = &mut self.partitions[partition];
        let (Some(file), Some((first, _))) =
            (&self.file, blocks.as_mut().filter(|it| it.0 != it.1))
        else {
            into.append(&mut std::mem::take(buffer));
            return Ok(false);
        };
        let start = into.len();
        into.resize(start + self.block_bytes, 0);
        file.read_full_at(&mut into[start..], *first)?;
        let (_, trailer) =
            Trailer::read_from_suffix(into).expect("a block is larger than its trailer");
        if XxHash3_64::oneshot(&into[start..into.len() - size_of::<u64>()]) != trailer.checksum {
            return Err(damaged());
        }
        into.truncate(start + trailer.entry_bytes as usize);
        *first = trailer.next;
        Ok(true)
    }

    /// The key and then the value. The read that finds their end fails if they have changed.
    pub fn read(&self, large: Large) -> impl Read {
        let file = self.file.as_deref().expect("a large entry was written to the file");
        let end = large.offset + u64::from(large.key_bytes) + u64::from(large.value_bytes);
        LargeReader {
            file,
            bytes: large.offset..end,
            hasher: XxHash3_64::new(),
            checksum: large.checksum,
        }
    }

    fn file(&mut self) -> io::Result<&dyn File> {
        Ok(match &mut self.file {
            Some(file) => &**file,
            none => &**none.insert(self.store.scratch_file()?),
        })
    }

    #[cold]
    fn write_block(&mut self, partition: usize) -> io::Result<()> {
        let (size, mut block) =
            (self.block_bytes, std::mem::take(&mut self.partitions[partition].buffer));
        let (first, at) =
            self.partitions[partition].blocks.unwrap_or((self.file_bytes, self.file_bytes));
        let (next, entry_bytes) = (self.file_bytes.max(at + size as u64), block.len());
        block.resize(size - size_of::<Trailer>(), 0);
        block.extend_from_slice([next, entry_bytes as u64].as_bytes());
        block.extend_from_slice(XxHash3_64::oneshot(&block).as_bytes());
        let written = self.file().and_then(|file| file.write_all_at(&block, at));
        block.truncate(if written.is_ok() { 0 } else { entry_bytes });
        self.partitions[partition].buffer = block;
        written?;
        (self.partitions[partition].blocks, self.file_bytes) =
            (Some((first, next)), next + size as u64);
        Ok(())
    }
}

struct LargeReader<'f> {
    file: &'f dyn File,
    bytes: std::ops::Range<u64>,
    hasher: XxHash3_64,
    checksum: u64,
}

impl Read for LargeReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let wanted = into.len().min((self.bytes.end - self.bytes.start) as usize);
        let read = self.file.read_full_at(&mut into[..wanted], self.bytes.start)?;
        self.hasher.write(&into[..read]);
        self.bytes.start += read as u64;
        let is_intact =
            read == wanted && (!self.bytes.is_empty() || self.hasher.finish() == self.checksum);
        if is_intact { Ok(read) } else { Err(damaged()) }
    }
}

fn damaged() -> io::Error {
    io::Error::new(InvalidData, "a block changed after it was written")
}
