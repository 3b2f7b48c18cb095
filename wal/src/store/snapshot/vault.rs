//! Where kept pages lie: in memory up to a cap, and then in a scratch file.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam::utils::CachePadded;
use pagecache::fs::File;
use pagecache::sync::native::Mutex;
use pagecache::{BODY_BYTES, Body, Lsn, PAGE_BYTES, PageCopy, PageId, Process};

use crate::checksum::crc;
use crate::store::error::{At, Result, StoreError};
use crate::store::format::Dir;
use crate::store::settings::Settings;

const PAGE: u64 = PAGE_BYTES as u64;

pub struct Vault {
    /// Relaxed: it rises behind the closed gate, and commits read it inside.
    snapshots: CachePadded<AtomicU64>,
    /// Relaxed: it publishes nothing.
    memory_bytes: AtomicU64,
    scratch: Mutex<Scratch>,
    dir: Dir,
    settings: Settings,
    process: Process,
}

/// The file is there while any of its slots is taken.
#[derive(Default)]
struct Scratch {
    file: Option<Arc<dyn File>>,
    slots: u64,
    free_slots: Vec<u64>,
}

/// Counts as one open snapshot.
pub struct Lease(Arc<Vault>);

/// An old version of a page.
#[derive(Clone)]
pub enum Kept {
    /// The page was free.
    Blank,
    Memory(Arc<InMemory>),
    Disk(Arc<OnDisk>),
    /// It could not be read or stored, for this reason.
    Lost(Arc<str>),
}

pub struct InMemory {
    pub copy: PageCopy,
    vault: Arc<Vault>,
}

pub struct OnDisk {
    file: Arc<dyn File>,
    slot: u64,
    lsn: Lsn,
    checksum: u32,
    vault: Arc<Vault>,
}

impl Vault {
    pub fn new(dir: &Dir, settings: &Settings) -> Arc<Self> {
        let (snapshots, memory_bytes, scratch) = Default::default();
        let (dir, settings, process) = (dir.clone(), settings.clone(), Process::current());
        Arc::new(Self { snapshots, memory_bytes, scratch, dir, settings, process })
    }

    /// No commit may be running.
    pub fn lease(self: &Arc<Self>) -> Arc<Lease> {
        self.snapshots.fetch_add(1, Ordering::Relaxed);
        Arc::new(Lease(Arc::clone(self)))
    }

    #[inline]
    pub fn snapshots(&self) -> u64 {
        self.snapshots.load(Ordering::Relaxed)
    }

    pub fn memory_bytes(&self) -> u64 {
        self.memory_bytes.load(Ordering::Relaxed)
    }

    pub fn disk_bytes(&self) -> u64 {
        if self.process.is_current() { self.scratch.lock().slots * PAGE } else { 0 }
    }

    pub fn keep(self: &Arc<Self>, page: PageId, lsn: Lsn, body: &Body) -> Result<Kept> {
        if self.memory_bytes() + PAGE <= self.settings.snapshot_memory_bytes {
            return Ok(self.keep_in_memory(page, lsn, body));
        }
        let on_disk = self.write(lsn, body).at("keep a page for a snapshot in", &self.dir.path)?;
        Ok(Kept::Disk(Arc::new(on_disk)))
    }

    /// Whatever the cap.
    pub fn keep_in_memory(self: &Arc<Self>, page: PageId, lsn: Lsn, body: &Body) -> Kept {
        self.memory_bytes.fetch_add(PAGE, Ordering::Relaxed);
        let copy = PageCopy::new(page, lsn, body);
        Kept::Memory(Arc::new(InMemory { copy, vault: Arc::clone(self) }))
    }

    fn write(self: &Arc<Self>, lsn: Lsn, body: &Body) -> io::Result<OnDisk> {
        let (file, slot) = self.take_slot()?;
        let on_disk = OnDisk { file, slot, lsn, checksum: crc(body), vault: Arc::clone(self) };
        on_disk.file.write_all_at(body, slot * PAGE).map(|()| on_disk)
    }

    fn take_slot(&self) -> io::Result<(Arc<dyn File>, u64)> {
        let scratch = &mut *self.scratch.lock();
        let file = match &mut scratch.file {
            Some(file) => file,
            none => none.insert(self.new_file()?.into()),
        };
        let slot = scratch.free_slots.pop().unwrap_or(scratch.slots);
        scratch.slots = scratch.slots.max(slot + 1);
        Ok((Arc::clone(file), slot))
    }

    fn new_file(&self) -> io::Result<Box<dyn File>> {
        match self.settings.read_only {
            true => self.settings.fs.scratch(&std::env::temp_dir()),
            false => self.dir.fs.scratch("".as_ref()),
        }
    }
}

impl Lease {
    /// In a forked child, locks may be held by threads that it lacks.
    pub fn is_of_this_process(&self) -> bool {
        self.0.process.is_current()
    }
}

impl Kept {
    pub fn load(&self, page: PageId) -> Result<PageCopy> {
        match self {
            Self::Blank => Ok(PageCopy::new(page, Lsn::default(), &[0; BODY_BYTES])),
            Self::Memory(kept) => Ok(kept.copy.clone()),
            Self::Disk(kept) => kept.read(page).at("read a kept page in", &kept.vault.dir.path),
            Self::Lost(cause) => Err(StoreError::SnapshotLost { page, cause: cause.to_string() }),
        }
    }
}

impl OnDisk {
    fn read(&self, page: PageId) -> io::Result<PageCopy> {
        let mut body = [0; BODY_BYTES];
        self.file.read_full_at(&mut body, self.slot * PAGE)?;
        if crc(&body) != self.checksum {
            let reason = "it changed after it was written";
            return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
        }
        Ok(PageCopy::new(page, self.lsn, &body))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.snapshots.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Drop for InMemory {
    fn drop(&mut self) {
        self.vault.memory_bytes.fetch_sub(PAGE, Ordering::Relaxed);
    }
}

impl Drop for OnDisk {
    fn drop(&mut self) {
        if self.vault.process.is_current() {
            let mut scratch = self.vault.scratch.lock();
            scratch.free_slots.push(self.slot);
            if scratch.free_slots.len() as u64 == scratch.slots {
                *scratch = Scratch::default();
            }
        }
    }
}
