//! Which files an open store has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use pagecache::{FileId, Lsn};

use super::file::FileState;
use crate::store::format::{Checkpoint, Control};

#[derive(Default)]
pub struct Catalog {
    files: BTreeMap<FileId, Arc<FileState>>,
    /// Ids are never reused, so that the log means one file by each.
    last_file: FileId,
    /// Removed files that have yet to be deleted.
    removed: BTreeSet<FileId>,
    /// The end of the last record that removed or renamed a file.
    last_unnamed: Lsn,
    /// Where the first record of the running long change starts.
    pub long_from: Option<Lsn>,
}

impl Catalog {
    /// Without its files yet.
    pub fn new(&Checkpoint { last_file, long_from, .. }: &Checkpoint) -> Self {
        Self { last_file, long_from, ..Self::default() }
    }

    pub fn last_file(&self) -> FileId {
        self.last_file
    }

    pub fn last_unnamed(&self) -> Lsn {
        self.last_unnamed
    }

    pub fn get(&self, id: FileId) -> Option<&Arc<FileState>> {
        self.files.get(&id)
    }

    pub fn named(&self, name: &str) -> Option<&Arc<FileState>> {
        self.files().find(|file| file.is_named(name))
    }

    /// In the order of their ids.
    pub fn files(&self) -> impl ExactSizeIterator<Item = &Arc<FileState>> {
        self.files.values()
    }

    pub fn insert(&mut self, file: FileState) {
        self.last_file = self.last_file.max(file.id);
        self.files.insert(file.id, Arc::new(file));
    }

    pub fn remove(&mut self, id: FileId, at: Lsn) {
        self.last_unnamed = at;
        if let Some(file) = self.files.remove(&id) {
            file.mark_removed(at);
            self.removed.insert(id);
        }
    }

    pub fn rename(&mut self, file: &FileState, name: &str, at: Lsn) {
        self.last_unnamed = at;
        file.rename(name);
    }

    pub fn note_deleted(&mut self, id: FileId) {
        self.removed.remove(&id);
    }

    /// The most that the files take in the control file.
    pub fn encoded_bytes_max(&self) -> usize {
        let bytes = |file: &Arc<FileState>| {
            Control::file_bytes_max(&file.name(), file.pages_listable.load(Ordering::Relaxed))
        };
        self.files().map(bytes).sum::<usize>() + self.removed.len() * Control::file_bytes_max("", 0)
    }

    /// The files as they are, which is as of `redo` if the gate has been closed since.
    pub fn checkpoint(&self, redo: Lsn) -> Checkpoint {
        let files = self.files().map(|file| file.entry()).collect();
        let (last_file, long_from) = (self.last_file, self.long_from);
        Checkpoint { redo, last_file, files, removed: self.removed.clone(), long_from }
    }
}
