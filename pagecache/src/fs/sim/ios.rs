//! Describing, choosing and counting I/Os.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// The call that an I/O is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IoKind {
    /// Opening a file or a directory that exists, or failing to find one.
    Open,
    /// Creating a file, named or scratch.
    Create,
    /// Creating a directory.
    CreateDir,
    /// Listing a directory.
    List,
    /// Renaming a file. Its path is the new name.
    Rename,
    /// Removing a file.
    Remove,
    /// Syncing a directory.
    SyncDir,
    /// Reading bytes.
    Read,
    /// Writing bytes.
    Write,
    /// Asking for a file's length, or for the free space.
    Size,
    /// Setting a file's length.
    SetSize,
    /// Securing space.
    Allocate,
    /// Syncing a file.
    Sync,
    /// Trying to lock a file or a directory.
    Lock,
    /// Giving space back.
    Deallocate,
    /// Mapping a file.
    Map,
    /// Writing bytes through a mapping.
    WriteMapped,
}

impl IoKind {
    fn bit(self) -> u32 {
        1 << self as u32
    }

    pub(super) fn is_sync(self) -> bool {
        matches!(self, Self::Sync | Self::SyncDir)
    }
}

/// The simulated process that makes an I/O. Each restart begins another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ProcessId(pub(super) u64);

/// One I/O, as a hook sees it.
#[derive(Clone, Debug)]
pub struct Io {
    pub(super) kind: IoKind,
    pub(super) path: Arc<Path>,
    pub(super) bytes: Range<u64>,
}

impl Io {
    /// The call.
    pub fn kind(&self) -> IoKind {
        self.kind
    }

    /// The absolute path of the file or directory; for an open file, its latest name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The part of the file that a read, write or allocation asks for; otherwise empty.
    pub fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }
}

/// A choice of I/Os: first by kind and path, then by position among those.
///
/// ```
/// # use pagecache::fs::{IoKind, Ios};
/// let once = Ios::all().nth(7);
/// let for_good = Ios::all().skip(7);
/// let next_log_sync = Ios::of(IoKind::Sync).path_contains("log").nth(0);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Ios {
    kinds: u32,
    path_parts: Vec<(String, bool)>,
    pub(super) positions: Range<u64>,
}

impl Ios {
    /// Every I/O.
    pub fn all() -> Self {
        Self { kinds: u32::MAX, path_parts: Vec::new(), positions: 0..u64::MAX }
    }

    /// The I/Os of one kind.
    pub fn of(kind: IoKind) -> Self {
        Self { kinds: kind.bit(), ..Self::all() }
    }

    /// The I/Os that can change the cache or the disk. Crashing at the others shows nothing new.
    pub fn changes() -> Self {
        use IoKind::{List, Lock, Map, Open, Read, Size};
        let looks = Self::of(Open).or(List).or(Read).or(Size).or(Lock).or(Map);
        Self { kinds: !looks.kinds, ..Self::all() }
    }

    /// Also the I/Os of `kind`.
    pub fn or(mut self, kind: IoKind) -> Self {
        self.kinds |= kind.bit();
        self
    }

    /// Only those whose absolute path contains `text`.
    pub fn path_contains(mut self, text: impl Into<String>) -> Self {
        self.path_parts.push((text.into(), true));
        self
    }

    /// Only those whose absolute path does not contain `text`.
    pub fn path_lacks(mut self, text: impl Into<String>) -> Self {
        self.path_parts.push((text.into(), false));
        self
    }

    /// All but the first `count`.
    pub fn skip(mut self, count: u64) -> Self {
        self.positions.start = self.positions.start.saturating_add(count);
        self
    }

    /// Only the first `count`.
    pub fn take(mut self, count: u64) -> Self {
        self.positions.end = self.positions.end.min(self.positions.start.saturating_add(count));
        self
    }

    /// Only the one at `position`, counted from zero.
    pub fn nth(self, position: u64) -> Self {
        self.skip(position).take(1)
    }

    pub(super) fn covers(&self, kind: IoKind, path: &Path) -> bool {
        let fits = |(text, wanted): &(String, bool)| {
            path.to_string_lossy().contains(text.as_str()) == *wanted
        };
        self.kinds & kind.bit() != 0 && self.path_parts.iter().all(fits)
    }
}

/// How many I/Os of each kind each path has seen.
#[derive(Default)]
pub(super) struct History(HashMap<(IoKind, Arc<Path>), u64>);

impl History {
    pub fn record(&mut self, io: &Io) {
        *self.0.entry((io.kind, Arc::clone(&io.path))).or_default() += 1;
    }

    pub fn count(&self, ios: &Ios) -> u64 {
        let covered = self.0.iter().filter(|((kind, path), _)| ios.covers(*kind, path));
        let total: u64 = covered.map(|(_, count)| count).sum();
        total.min(ios.positions.end).saturating_sub(ios.positions.start)
    }
}
