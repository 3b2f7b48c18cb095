//! The handle to a store that follows another.

use std::fmt;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use pagecache::Lsn;

use super::store::Store;
use crate::store::error::Result;
use crate::store::replication::Following;

/// A copy of a store that follows the original's log, serves reads meanwhile, and can take over.
///
/// It starts from a [`Store::backup`], opened with
/// [`StoreOptions::open_standby`](crate::StoreOptions::open_standby). Clones share the standby.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let dir = scratch.path().join("db");
/// # use wal::{FileKind, Logging};
/// # let copy = scratch.path().join("copy");
/// let primary = wal::Store::open(&dir)?;
/// primary.keep_log("replica", primary.position())?;
/// primary.backup(&copy)?;
/// let standby = wal::StoreOptions::new().open_standby(&copy)?;
///
/// primary.create_file("rows", FileKind::PLAIN, Logging::Logged)?;
/// let reached = standby.apply(primary.ship(standby.position()?)?)?;
/// primary.keep_log("replica", reached)?;
///
/// primary.close()?;
/// assert!(standby.promote()?.file("rows").is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Standby {
    store: Store,
    following: Arc<Following>,
}

impl Standby {
    pub(super) fn new(store: Store) -> Self {
        Self { following: Arc::new(Following::new(Arc::clone(&store.parts))), store }
    }

    /// The store, for reading and for closing. Each commit of the primary appears in it at once.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Makes what has been applied durable, and returns its end: the position to ask
    /// [`Store::ship`] for, and to give to [`Store::keep_log`].
    ///
    /// # Errors
    ///
    /// If the log fails.
    pub fn position(&self) -> Result<Lsn> {
        self.store.storage.sync_log()
    }

    /// Waits until reads show the primary's commit at `lsn`. Returns `false` after `timeout`.
    pub fn wait_applied(&self, lsn: Lsn, timeout: Duration) -> bool {
        self.following.wait_applied(lsn, timeout)
    }

    /// Applies the bytes of a [`LogStream`](crate::LogStream) until it ends, and returns the new
    /// [`position`](Standby::position). Commits that the standby has already are skipped. A later
    /// call supersedes this one, so a connection that hangs need not be torn down first.
    ///
    /// # Errors
    ///
    /// After a [`Stream`](crate::StoreError::Stream) error, a full disk or pool, or a missing handler
    /// the standby is sound, and resumes with a new stream. A failed write, a bad op or a page that
    /// differs poisons it.
    pub fn apply(&self, stream: impl Read) -> Result<Lsn> {
        self.following.apply(stream, None)
    }

    /// Like [`Standby::apply`], but stops after the last commit that ends at or before `position`.
    /// To go on from there as a primary, [`promote`](Standby::promote) the standby.
    ///
    /// # Errors
    ///
    /// Also [`PositionMissed`](crate::StoreError::PositionMissed) if the standby is past `position`
    /// already, or the stream ends before it.
    pub fn apply_until(&self, stream: impl Read, position: Lsn) -> Result<Lsn> {
        self.following.apply(stream, Some(position))
    }

    /// Makes the standby a primary, durably, and returns it. Handles from [`Standby::store`]
    /// become writable too. A long change that has not ended is rolled back. Stop the old primary first: nothing here keeps it from writing.
    ///
    /// # Errors
    ///
    /// If the store is closed or poisoned, or on an I/O error.
    pub fn promote(&self) -> Result<Store> {
        self.following.promote().map(|()| self.store.clone())
    }
}

impl fmt::Debug for Standby {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Standby").field(&self.store).finish()
    }
}
