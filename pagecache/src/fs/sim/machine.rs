//! The state that all views of a simulated disk share: its files, and the process that uses them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::Survivors;
use super::content::{BLOCK_BYTES, blocks_of};
use super::faults::Script;
use super::ios::{History, ProcessId};
use super::paths::follow_move;
use super::tree::{Inode, Tree};
use crate::fs::{Sharing, locked_already};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Handle(u64);

/// What a handle leads to.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Target {
    File(Inode),
    /// It keeps its file alive, but takes no descriptor.
    Mapping(Inode),
    Dir(Arc<Path>),
}

struct Descriptor {
    target: Target,
    lock: Option<Sharing>,
}

pub(super) struct Machine {
    pub tree: Tree,
    pub rng: Rng,
    pub script: Script,
    pub history: History,
    pub capacity_blocks: Option<u64>,
    pub descriptors_max: usize,
    /// The running process, or after a crash the one that will run next.
    process: ProcessId,
    running: bool,
    open: BTreeMap<Handle, Descriptor>,
    handles_made: u64,
}

impl Machine {
    pub fn new(tree: Tree, seed: u64) -> Self {
        Self {
            tree,
            rng: Rng::with_seed(seed),
            script: Script::default(),
            history: History::default(),
            capacity_blocks: None,
            descriptors_max: usize::MAX,
            process: ProcessId(0),
            running: true,
            open: BTreeMap::new(),
            handles_made: 0,
        }
    }

    pub fn fork(&self, seed: u64) -> Self {
        Self { capacity_blocks: self.capacity_blocks, ..Self::new(self.tree.clone(), seed) }
    }

    pub fn process(&self) -> ProcessId {
        self.process
    }

    pub fn runs(&self, process: ProcessId) -> bool {
        self.process == process
    }

    pub fn kill(&mut self) {
        if self.running {
            self.running = false;
            self.process.0 += 1;
            self.script.cancel_crashes();
            self.open.clear();
            self.collect_garbage();
        }
    }

    pub fn cut_power(&mut self, survivors: &Survivors) {
        self.kill();
        self.tree.cut_power(survivors, &mut self.rng);
    }

    pub fn restart(&mut self) -> ProcessId {
        self.kill();
        self.running = true;
        self.process
    }

    pub fn descriptors(&self) -> usize {
        self.open.values().filter(|open| !matches!(open.target, Target::Mapping(_))).count()
    }

    /// Fails if the process may open nothing more.
    pub fn check_descriptors(&self) -> io::Result<()> {
        #[cfg(unix)]
        const CODE: i32 = libc::EMFILE;
        #[cfg(windows)]
        const CODE: i32 = windows_sys::Win32::Foundation::ERROR_TOO_MANY_OPEN_FILES as i32;
        match self.descriptors() < self.descriptors_max {
            true => Ok(()),
            false => Err(io::Error::from_raw_os_error(CODE)),
        }
    }

    pub fn open(&mut self, target: Target) -> Handle {
        self.handles_made += 1;
        let handle = Handle(self.handles_made);
        self.open.insert(handle, Descriptor { target, lock: None });
        handle
    }

    pub fn close(&mut self, handle: Handle) {
        if let Some(Descriptor { target: Target::File(inode) | Target::Mapping(inode), .. }) =
            self.open.remove(&handle)
            && !self.tree.has(self.tree.path(inode))
        {
            self.collect_garbage();
        }
    }

    /// Where an open directory is now, unless its process has ended.
    pub fn dir_path(&self, handle: Handle) -> Option<&Arc<Path>> {
        match &self.open.get(&handle)?.target {
            Target::Dir(path) => Some(path),
            Target::File(_) | Target::Mapping(_) => None,
        }
    }

    pub fn move_dir(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.tree.move_dir(from, to)?;
        for descriptor in self.open.values_mut() {
            if let Target::Dir(path) = &mut descriptor.target {
                follow_move(path, from, to);
            }
        }
        Ok(())
    }

    fn open_files(&self) -> Vec<Inode> {
        let inode = |descriptor: &Descriptor| match descriptor.target {
            Target::File(inode) | Target::Mapping(inode) => Some(inode),
            Target::Dir(_) => None,
        };
        self.open.values().filter_map(inode).collect()
    }

    pub fn collect_garbage(&mut self) {
        self.tree.forget_unreachable(self.open_files());
    }

    pub fn try_lock(&mut self, handle: Handle, sharing: Sharing) -> io::Result<bool> {
        let Descriptor { target, lock: None } = &self.open[&handle] else {
            return Err(locked_already());
        };
        let others = self.open.values().filter(|other| other.target == *target);
        let granted = others
            .filter_map(|other| other.lock)
            .all(|held| (held, sharing) == (Sharing::Shared, Sharing::Shared));
        if granted {
            self.set_lock(handle, Some(sharing));
        }
        Ok(granted)
    }

    pub fn set_lock(&mut self, handle: Handle, lock: Option<Sharing>) {
        self.open.entry(handle).and_modify(|descriptor| descriptor.lock = lock);
    }

    pub fn used_blocks(&self) -> u64 {
        let mut files = Vec::from_iter(self.tree.named_files().chain(self.open_files()));
        files.sort_unstable();
        files.dedup();
        files.into_iter().map(|inode| self.tree.content(inode).space.blocks()).sum()
    }

    pub fn free_blocks(&self) -> Option<u64> {
        Some(self.capacity_blocks?.saturating_sub(self.used_blocks()))
    }

    /// Where in `bytes` the space runs out, if it does.
    fn full_at(&self, inode: Inode, bytes: Range<u64>) -> Option<u64> {
        let free = usize::try_from(self.free_blocks()?).ok()?;
        let space = &self.tree.content(inode).space;
        let refused = blocks_of(bytes.clone()).filter(|&block| !space.contains(block)).nth(free)?;
        Some(bytes.start.max(refused * BLOCK_BYTES as u64))
    }

    /// Writes as many of `bytes` as there is space for.
    pub fn write(&mut self, inode: Inode, mut bytes: &[u8], offset: u64) -> io::Result<usize> {
        if let Some(end) = self.full_at(inode, offset..offset + bytes.len() as u64) {
            bytes = &bytes[..(end - offset) as usize];
            if bytes.is_empty() {
                return Err(ErrorKind::StorageFull.into());
            }
        }
        self.tree.content_mut(inode).write(bytes, offset, &mut self.rng);
        Ok(bytes.len())
    }

    /// Keeps what it got before the space ran out, as ext4 does.
    pub fn allocate(&mut self, inode: Inode, bytes: Range<u64>) -> io::Result<()> {
        let full_at = self.full_at(inode, bytes.clone());
        if full_at != Some(bytes.start) {
            self.tree.content_mut(inode).allocate(bytes.start..full_at.unwrap_or(bytes.end));
        }
        full_at.map_or(Ok(()), |_| Err(ErrorKind::StorageFull.into()))
    }

    pub fn deallocate(&mut self, inode: Inode, bytes: Range<u64>) {
        self.tree.content_mut(inode).deallocate(bytes, &mut self.rng);
    }

    /// Another place in the file for `bytes`, a multiple of their length away.
    pub fn wrong_offset(&mut self, inode: Inode, bytes: Range<u64>) -> Option<u64> {
        let len = (bytes.end - bytes.start).max(1);
        let (first, own) = (bytes.start % len, bytes.start / len);
        let places = self.tree.content(inode).size().saturating_sub(first) / len;
        (places > 1).then(|| first + (own + self.rng.u64(1..places)) % places * len)
    }

    pub fn fail_sync(&mut self, inode: Inode) {
        let path = self.tree.path(inode).clone();
        let survivors = Survivors::random();
        self.tree.content_mut(inode).fail_sync(&path, &mut survivors.chooser(&mut self.rng));
    }
}
