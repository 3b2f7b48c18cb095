//! The state that all views of a simulated disk share: its files, and the process that uses them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::Range;

use fastrand::Rng;

use super::Survivors;
use super::content::{BLOCK_BYTES, blocks_of};
use super::faults::Script;
use super::ios::History;
use super::tree::{Inode, Tree};
use crate::fs::{Sharing, locked_already};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Process(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Handle(u64);

struct OpenFile {
    inode: Inode,
    lock: Option<Sharing>,
}

pub(super) struct Machine {
    pub tree: Tree,
    pub rng: Rng,
    pub script: Script,
    pub history: History,
    pub capacity_blocks: Option<u64>,
    /// The running process, or after a crash the one that will run next.
    process: Process,
    running: bool,
    open: BTreeMap<Handle, OpenFile>,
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
            process: Process(0),
            running: true,
            open: BTreeMap::new(),
            handles_made: 0,
        }
    }

    pub fn fork(&self, seed: u64) -> Self {
        Self { capacity_blocks: self.capacity_blocks, ..Self::new(self.tree.clone(), seed) }
    }

    pub fn process(&self) -> Process {
        self.process
    }

    pub fn runs(&self, process: Process) -> bool {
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

    pub fn restart(&mut self) -> Process {
        self.kill();
        self.running = true;
        self.process
    }

    pub fn open(&mut self, inode: Inode) -> Handle {
        self.handles_made += 1;
        let handle = Handle(self.handles_made);
        self.open.insert(handle, OpenFile { inode, lock: None });
        handle
    }

    pub fn close(&mut self, handle: Handle) {
        if let Some(file) = self.open.remove(&handle)
            && !self.tree.has(self.tree.path(file.inode))
        {
            self.collect_garbage();
        }
    }

    pub fn collect_garbage(&mut self) {
        self.tree.forget_unreachable(self.open.values().map(|file| file.inode));
    }

    pub fn try_lock(&mut self, handle: Handle, sharing: Sharing) -> io::Result<bool> {
        let OpenFile { inode, lock: None } = self.open[&handle] else {
            return Err(locked_already());
        };
        let others = self.open.values().filter(|file| file.inode == inode);
        let granted = others
            .filter_map(|file| file.lock)
            .all(|held| (held, sharing) == (Sharing::Shared, Sharing::Shared));
        if granted {
            self.open.insert(handle, OpenFile { inode, lock: Some(sharing) });
        }
        Ok(granted)
    }

    pub fn used_blocks(&self) -> u64 {
        let open = self.open.values().map(|file| file.inode);
        let files: BTreeSet<Inode> = self.tree.named_files().chain(open).collect();
        files.into_iter().map(|inode| self.tree.content(inode).space.blocks()).sum()
    }

    fn free_blocks(&self) -> Option<u64> {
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

    pub fn fail_sync(&mut self, inode: Inode) {
        let path = self.tree.path(inode).clone();
        let survivors = Survivors::random();
        self.tree.content_mut(inode).fail_sync(&path, &mut survivors.judge(&mut self.rng));
    }
}
