//! The settings of a round, all drawn from its seed.

use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueEnum};
use fastrand::Rng;
use hashidx::IndexOptions;
use pagecache::PAGE_BYTES;
use pagecache::fs::FileSystem;
use wal::{Durability, LogId, LogOptions, Lsn, StoreOptions};

use crate::model::{Bank, Key, LifeNo, WriterId};

/// Gives about 100 simulated crashes for each real kill.
const ROUNDS_PER_KILL_ROUND: u64 = 4;
const LIVES_PER_ROUND: u8 = 8;

/// Holds most stores whole.
pub const AUDIT_CACHE_BYTES: usize = 1024 * PAGE_BYTES;

/// Few enough that each gets a tree of values.
pub const SHARED_KEYS: u16 = 4;

/// A broken promise that the soak must notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Sabotage {
    /// The simulated disk skips the syncs of the primary's log
    LogSyncs,
    /// ... of the primary's data files
    PageSyncs,
    /// ... of directories
    DirSyncs,
    /// ... of the standby
    StandbySyncs,
    /// ... of backups
    BackupSyncs,
    /// Writers report commits as written that are only buffered
    EarlyAcks,
    /// A real kill takes the log's mirror with it
    LostMirror,
    /// Readers report answers as durable that came from a buffered handle
    EarlyReads,
    /// Transfers commit without validating what they have read
    NoValidation,
    /// Large batches are committed in two parts
    TornBatches,
}

/// All that it takes to run a round again.
#[derive(Args, Clone, Copy, Debug)]
pub struct RoundId {
    #[arg(long)]
    pub seed: u64,
    #[arg(long)]
    pub round: u64,
    #[arg(long)]
    pub sabotage: Option<Sabotage>,
}

impl RoundId {
    /// The options that name it.
    pub fn args(self) -> String {
        let sabotage = self.sabotage.and_then(|it| it.to_possible_value());
        let sabotage = sabotage.map(|it| format!(" --sabotage {}", it.get_name()));
        format!("--seed {} --round {}{}", self.seed, self.round, sabotage.unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The simulated disk, with writers that take turns on one thread. It replays exactly.
    Turns,
    /// The simulated disk, with a thread for each writer and the store's background threads.
    Threads,
    /// Real files, in a process with all those threads that gets `SIGKILL`.
    Kills,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub id: RoundId,
    pub kind: Kind,
    pub writers: u8,
    pub keys_per_writer: u16,
    cache_pages: usize,
    segment_bytes: u64,
    ring_bytes: usize,
    spare_segments: u32,
    checkpoint_bytes: u64,
    checking: bool,
    fill_percent: u8,
    pub hash_mask: u64,
    seed: u64,
    /// `None` leaves the default, which the soak never reaches.
    snapshot_memory_pages: Option<u64>,
}

impl Plan {
    pub fn new(id: RoundId) -> Self {
        let rng = &mut Rng::with_seed(Rng::with_seed(id.seed).u64(..) ^ id.round).fork();
        let writers = pick(rng, [2, 4, 8, 8, 16, 16]);
        Self {
            id,
            kind: match id.round % ROUNDS_PER_KILL_ROUND {
                0 => Kind::Turns,
                1 => Kind::Kills,
                _ => Kind::Threads,
            },
            writers,
            keys_per_writer: pick(rng, [100, 600, 2000]) / u16::from(writers),
            cache_pages: pick(rng, [24, 32, 48, 64, 128]),
            segment_bytes: pick(rng, [16 << 10, 64 << 10, 256 << 10]),
            ring_bytes: pick(rng, [4 << 10, 64 << 10, 256 << 10]),
            spare_segments: pick(rng, [0, 2, 16]),
            checkpoint_bytes: pick(rng, [16 << 10, 64 << 10, 1 << 20]),
            checking: rng.u8(..4) == 0,
            fill_percent: pick(rng, [20, 70, 70, 100]),
            // Few bits make long chains.
            hash_mask: pick(rng, [u64::MAX, u64::MAX, u64::MAX, u64::MAX << 48 | 3]),
            seed: rng.u64(..),
            snapshot_memory_pages: pick(rng, [None, None, Some(0), Some(8)]),
        }
    }

    pub fn has_threads(&self) -> bool {
        self.kind != Kind::Turns
    }

    /// Whether snapshots and long changes keep pages in a scratch file.
    pub fn uses_scratch(&self) -> bool {
        self.snapshot_memory_pages.is_some()
    }

    pub fn lives(&self) -> impl Iterator<Item = LifeNo> + use<> {
        (0..LIVES_PER_ROUND).map(LifeNo)
    }

    /// One more life after those, which may leave the stores unfit for another.
    pub fn last_life(&self) -> LifeNo {
        LifeNo(LIVES_PER_ROUND)
    }

    /// Every key that a writer may use.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let private = |id| (0..self.keys_per_writer).map(move |it| Key::private(WriterId(id), it));
        let common = (0..SHARED_KEYS).map(Key::shared).chain(Bank::accounts());
        common.chain((0..self.writers).flat_map(private))
    }

    /// The chance in the calls of a life.
    pub fn calls_rng(&self, life: LifeNo) -> Rng {
        Rng::with_seed(self.seed ^ u64::from(life.0)).fork()
    }

    /// The chance in what befalls a life.
    pub fn fate_rng(&self, life: LifeNo) -> Rng {
        Rng::with_seed(!self.seed ^ u64::from(life.0)).fork()
    }

    pub fn store_options(&self, fs: Arc<dyn FileSystem>) -> StoreOptions {
        let cache_bytes = self.cache_pages * PAGE_BYTES;
        let log = LogOptions::new()
            // The id is in a file name, which a failure may quote and its replay must repeat.
            .create_at(LogId::new(self.seed), Lsn::default())
            .segment_bytes(self.segment_bytes)
            .ring_bytes(self.ring_bytes)
            .mirror(!self.seed.is_multiple_of(5))
            .spare_segments(self.spare_segments);
        let pool = hashidx::pool_options(cache_bytes)
            .memory_bytes_max(AUDIT_CACHE_BYTES)
            // So many writers do fill so small a cache, and should not sit that out.
            .frame_wait(Duration::from_millis(5));
        let mut options = hashidx::store_options(cache_bytes);
        if let Some(pages) = self.snapshot_memory_pages {
            options = options.snapshot_memory_bytes(pages * PAGE_BYTES as u64);
        }
        options
            .pool(pool)
            .file_system(fs)
            .log(log)
            .checkpoint_bytes(self.checkpoint_bytes)
            .checking(self.checking)
            .durability(Durability::Buffered)
            .background(self.has_threads())
            .create(false)
    }

    pub fn index_options(&self) -> IndexOptions {
        IndexOptions::new().seed(self.seed).fill_percent(self.fill_percent)
    }
}

pub fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}
