//! Snapshots of a store, and of one file.

use std::fmt;
use std::sync::Arc;

use pagecache::Lsn;

use super::file::{StoreFile, View};
use super::store::Store;
use crate::store::files::FileState;
use crate::store::snapshot::Pin;

/// The files of a store as they all were at one moment, from [`Store::snapshot`]. Clones share it.
///
/// It blocks no writer. While it or one of its files lives, a commit first copies each page that
/// it is the first to change: see
/// [`StoreOptions::snapshot_memory_bytes`](crate::StoreOptions::snapshot_memory_bytes).
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # use wal::{FileKind, Logging};
/// # let store = wal::Store::open(scratch.path().join("db"))?;
/// let rows = store.create_file("rows", FileKind::PLAIN, Logging::Logged)?;
/// let page = rows.allocate(1)?;
/// let snapshot = store.snapshot();
///
/// let mut change = store.change();
/// let held = change.latch(&rows, page)?;
/// change.write(held, 0, b"new");
/// change.commit()?;
///
/// let old_rows = snapshot.file("rows").expect("it was there");
/// assert_eq!((old_rows.read(page)?[0], rows.read(page)?[0]), (0, b'n'));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Snapshot {
    store: Store,
    position: Lsn,
    /// The end of the last record that created, renamed or removed a file.
    named_at: Lsn,
    /// In the order of their ids.
    files: Arc<[Pinned]>,
}

struct Pinned {
    state: Arc<FileState>,
    name: Arc<str>,
    pin: Arc<Pin>,
}

impl Store {
    /// Takes a snapshot of all files, on a primary or a standby. It shows every commit so far, and
    /// nothing of a long change that has not committed. Its reads are as durable as this handle's.
    ///
    /// It waits for the commits that are changing their pages just then. Others pause meanwhile, and
    /// for about a microsecond more.
    pub fn snapshot(&self) -> Snapshot {
        let (store, parts) = (self.clone(), &*self.parts);
        if self.storage.check_process().is_err() {
            let (position, named_at, files) = Default::default();
            return Snapshot { store, position, named_at, files };
        }
        let _closed = parts.pipeline.gate.close();
        let (position, lease) = (self.position(), self.storage.vault.lease());
        let pinned = |state: &Arc<FileState>| {
            let pin = state.base().unwrap_or_else(|| state.pin(position, Arc::clone(&lease)));
            Pinned { state: Arc::clone(state), name: state.name(), pin }
        };
        let catalog = parts.files.catalog.read();
        let named_at =
            catalog.files().map(|it| it.created_at).fold(catalog.last_unnamed(), Lsn::max);
        Snapshot { store, position, named_at, files: catalog.files().map(pinned).collect() }
    }

    /// A position for reading one state without a snapshot. Take it first, and then latch pages in
    /// any order. Each that has a position, and no later one, is as it was then, unless its file is
    /// [hidden](StoreFile::is_hidden). Unlogged pages have none, nor have new ones.
    #[inline]
    pub fn settled_position(&self) -> Lsn {
        self.parts.long_files.settled_position()
    }
}

impl Snapshot {
    /// The end of the last commit that it shows.
    pub fn position(&self) -> Lsn {
        self.position
    }

    /// The file that had this name. The handle only reads, and fails once the file is removed.
    pub fn file(&self, name: &str) -> Option<StoreFile> {
        self.durable_files()
            .iter()
            .find(|file| *file.name == *name)
            .map(|file| self.handle_to(file))
    }

    /// All the files, oldest first.
    pub fn files(&self) -> Vec<StoreFile> {
        self.durable_files().iter().map(|file| self.handle_to(file)).collect()
    }

    /// None if the log fails, which poisons the store.
    fn durable_files(&self) -> &[Pinned] {
        self.store.wait(self.named_at, self.store.durability()).map_or(&[], |()| &self.files)
    }

    /// `file` as it was, with its durability. `None` if it was created later, or is another store's.
    pub fn of(&self, file: &StoreFile) -> Option<StoreFile> {
        let at = self.files.binary_search_by_key(&file.id(), |it| it.state.id).ok()?;
        let view = || file.with_view(View::Past(Arc::clone(&self.files[at].pin)));
        file.belongs_to(&self.store).then(view)
    }

    fn handle_to(&self, Pinned { state, name, pin }: &Pinned) -> StoreFile {
        let (state, name, view) =
            (Arc::clone(state), Arc::clone(name), View::Past(Arc::clone(pin)));
        StoreFile { store: self.store.clone(), state, name, view }
    }
}

impl StoreFile {
    /// A handle that goes on showing what this one shows now, and only reads. It is cheaper than a
    /// [`Snapshot`], and costs the writers of other files nothing.
    ///
    /// One that was taken inside a [`LongChange`](crate::LongChange) fails after a rollback.
    #[must_use]
    pub fn snapshot(&self) -> Self {
        let (store, parts) = (&self.store, &*self.store.parts);
        // In a forked child the gate may be shut for good, and every read fails.
        if self.is_snapshot() || store.storage.check_process().is_err() {
            return self.clone();
        }
        if let Some(base) = self.is_hidden().then(|| self.base()).flatten() {
            return self.with_view(View::Past(base));
        }
        // The change cannot end while it has a pass.
        let own = matches!(self.view, View::Long(_)).then(|| self.pass().ok()).flatten();
        let _closed = parts.pipeline.gate.close();
        let base = self.state.base().filter(|_| own.is_none());
        let pin =
            base.unwrap_or_else(|| self.state.pin(store.position(), store.storage.vault.lease()));
        if own.is_some() {
            parts.long_files.own_pins.add(&pin);
        }
        self.with_view(View::Past(pin))
    }

    /// Whether this is a snapshot's handle, and a change may since have committed to the file, on a
    /// primary. One that was refused may count too, and a long one does from its first step until a rollback. The answer stays true only while the
    /// file is in the caller's long change.
    ///
    /// A [`Change::commit_step`](crate::Change::commit_step) does not count. So a structure can tell
    /// changes to its contents from its upkeep.
    pub fn is_outdated(&self) -> bool {
        matches!(&self.view, View::Past(pin) if pin.shape.revision != self.state.revision.get())
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("position", &self.position).finish_non_exhaustive()
    }
}
