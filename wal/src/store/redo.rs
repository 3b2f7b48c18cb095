//! How a structure tells the store what its ops mean.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use pagecache::{Body, PageNo};

/// The format of a file's pages, which selects its [`Redo`] handler. It is stored with the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileKind(u16);

impl FileKind {
    /// Files that are changed by [`Change::write`](crate::Change::write) alone, and so need no
    /// handler.
    pub const PLAIN: Self = Self(0);

    /// The kind with this number. Those below 256 are set aside for the dbparts crates.
    pub const fn new(number: u16) -> Self {
        Self(number)
    }

    /// The plain number.
    pub const fn get(self) -> u16 {
        self.0
    }
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Carries out the ops of one [`FileKind`].
///
/// The same call makes a change at commit, in recovery and on a standby, so its result must depend
/// on nothing but its arguments. It must not call into the store.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let dir = scratch.path().join("db");
/// use wal::pagecache::Body;
/// use wal::{BadOp, FileKind, Logging, Redo, StoreOptions};
///
/// /// An op is the offset of a byte to raise by one.
/// struct Counters;
///
/// impl Redo for Counters {
///     fn apply(&self, op: &[u8], page: &mut Body, _: Option<&Body>) -> Result<(), BadOp> {
///         let &[offset] = op else { return Err(BadOp::new("not an offset")) };
///         page[usize::from(offset)] = page[usize::from(offset)].wrapping_add(1);
///         Ok(())
///     }
/// }
///
/// const COUNTERS: FileKind = FileKind::new(300);
/// let store = StoreOptions::new().redo(COUNTERS, Counters).open(&dir)?;
/// let file = store.create_file("counters", COUNTERS, Logging::Logged)?;
/// let page = file.allocate(1)?;
///
/// let mut change = store.change();
/// let held = change.latch(&file, page)?;
/// change.stage(held, &[&[7]]);
/// change.commit()?;
/// assert_eq!(file.read(page)?[7], 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Redo: Send + Sync + 'static {
    /// Applies `op` to `page`. `source` is the other page of an op that was staged by
    /// [`Change::stage_from`](crate::Change::stage_from).
    ///
    /// # Errors
    ///
    /// If the op is malformed or does not fit the page. At commit this poisons the store, so check
    /// every condition before staging.
    fn apply(&self, op: &[u8], page: &mut Body, source: Option<&Body>) -> Result<(), BadOp>;

    /// Whether the structure keeps `page` for a fixed purpose, as it may page 0 for a header. The
    /// allocator never hands such a page out: a file that grows past it has it, all zero.
    fn is_fixed(&self, _page: PageNo) -> bool {
        false
    }

    /// What listings of the log call `op`.
    fn name(&self, _op: &[u8]) -> &'static str {
        "op"
    }

    /// A chance to prefetch the bytes that `op` will touch, some records before recovery applies
    /// it. The page may not yet be in the state that the op expects.
    fn prefetch(&self, _op: &[u8], _page: &Body) {}
}

/// An op that a [`Redo`] cannot apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct BadOp {
    reason: &'static str,
}

impl BadOp {
    /// An error that gives `reason`.
    pub const fn new(reason: &'static str) -> Self {
        Self { reason }
    }

    /// What is wrong with the op.
    pub const fn reason(self) -> &'static str {
        self.reason
    }
}

/// The registered handlers.
#[derive(Clone, Default)]
pub struct Handlers(BTreeMap<FileKind, Arc<dyn Redo>>);

impl Handlers {
    pub fn register(&mut self, kind: FileKind, redo: impl Redo) {
        self.0.insert(kind, Arc::new(redo));
    }

    pub fn get(&self, kind: FileKind) -> Option<&Arc<dyn Redo>> {
        self.0.get(&kind)
    }
}

impl fmt::Debug for Handlers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
