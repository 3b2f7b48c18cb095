//! The partitions of one side at one level. They share a file, in which each block points to the
//! one before it in its partition, so memory does not grow with the file.

use std::sync::Arc;

use parking_lot::Mutex;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::file::{ScratchFile, TRAILER_BYTES};
use crate::Result;
use crate::format::{Kernel, Piece};
use crate::hash::Mixer;
use crate::plan::Context;
use crate::role::Role;

/// The partition that a hot word has to itself.
pub const HOT_PARTITION: usize = 0;

/// The place of a block; of none, if `len` is zero. A block's rows are followed by one of these.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Link {
    offset: U64,
    len: U64,
}
static_assertions::assert_eq_size!(Link, [u8; 16]);

/// The rows of one partition, as a reader that starts at the newest block.
#[derive(Clone)]
pub struct Partition {
    file: Arc<ScratchFile>,
    role: Role,
    next: Link,
    pub rows: u64,
    /// About the memory that they take once read.
    pub bytes: u64,
}

impl Partition {
    pub fn is_read(&self) -> bool {
        self.next.len == 0
    }

    pub fn skip_rest(&mut self) {
        self.next = Link::default();
    }

    pub fn next_piece<F: Kernel>(&mut self, format: &F) -> Result<Option<Piece<F>>> {
        if self.is_read() {
            return Ok(None);
        }
        let mut block = self.file.read(self.next.offset.get(), self.next.len.get() as usize)?;
        let (rows, link) = Link::read_from_suffix(&block).expect("written with a link");
        self.next = link;
        block.truncate(rows.len());
        format.decode(self.role, block).map(Some)
    }
}

/// The partitions while they are written, by any number of threads.
///
/// After the hashed ones come two for NULL keys, one for each side, so that those rows meet none.
pub struct Partitions {
    file: Arc<ScratchFile>,
    pub(super) role: Role,
    /// Each level has its own, so that it splits what the levels before it kept together.
    pub(super) mixer: Mixer,
    level: u32,
    hot_word: Option<u64>,
    /// The end of the file, and the partitions.
    state: Mutex<(u64, Vec<Partition>)>,
}

impl Partitions {
    pub fn new<F: Kernel>(
        context: &Context<F>,
        role: Role,
        level: u32,
        hot_word: Option<u64>,
    ) -> Arc<Self> {
        context.meter.reach_level(level);
        let file = Arc::new(ScratchFile::new(&context.spill_dir, &context.meter));
        let empty =
            Partition { file: file.clone(), role, next: Link::default(), rows: 0, bytes: 0 };
        let state = Mutex::new((0, vec![empty; context.limits.fanout + 2]));
        let mixer = context.policy.mixer.derive(level.into());
        Arc::new(Self { file, role, mixer, level, hot_word, state })
    }

    pub fn level(&self) -> u32 {
        self.level
    }

    pub fn hot_word(&self) -> Option<u64> {
        self.hot_word
    }

    /// Call it once every writer has flushed.
    pub fn list(&self) -> Vec<Partition> {
        self.state.lock().1.clone()
    }

    /// Adds `block` to a partition. It holds `rows`, which will take `bytes` in memory.
    pub(super) fn append(
        &self,
        partition: usize,
        block: &mut Vec<u8>,
        rows: usize,
        bytes: usize,
    ) -> Result<()> {
        let len = block.len() + size_of::<Link>();
        let mut state = self.state.lock();
        let offset = state.0;
        state.0 += (len + TRAILER_BYTES) as u64;
        let partition = &mut state.1[partition];
        partition.rows += rows as u64;
        partition.bytes += bytes as u64;
        let link = Link { offset: offset.into(), len: (len as u64).into() };
        let previous = std::mem::replace(&mut partition.next, link);
        drop(state);
        block.reserve_exact(size_of::<Link>() + TRAILER_BYTES);
        block.extend_from_slice(previous.as_bytes());
        self.file.write(block, offset)
    }
}
