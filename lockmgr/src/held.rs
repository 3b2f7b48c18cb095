//! How a handle names a lock, and remembers where it lives.

use crate::conflicts::ModeNo;
use crate::sync::IS_MODEL;

/// The most latches or counters that one array may have.
pub(crate) const STRIPES_MAX: usize = if IS_MODEL { 1 } else { 1024 };

/// A tag with its hash, which is computed once for each request.
///
/// Hash tables use the lowest and the highest bits; [`Key::stripe`] takes some from between.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Key<T> {
    pub(crate) hash: u64,
    pub(crate) tag: T,
}

impl<T> Key<T> {
    /// The key's place among `stripes` latches or counters, a power of two.
    #[inline]
    pub(crate) fn stripe(&self, stripes: usize) -> usize {
        (self.hash >> 32) as usize & (stripes - 1)
    }
}

/// Where a lock was taken, which decides how it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// In the handle's fast path, from where a strong request may have moved it to the table.
    Fast,
    /// In the shared table.
    Table,
    /// In the shared table, and counted among the strong locks that close the fast path.
    Strong,
}

/// One mode of one tag, as a handle holds or awaits it.
#[derive(Clone, Debug)]
pub(crate) struct Held<T> {
    pub(crate) key: Key<T>,
    pub(crate) mode: ModeNo,
    pub(crate) route: Route,
}

impl<T: Eq> Held<T> {
    #[inline]
    pub(crate) fn is(&self, key: &Key<T>, mode: ModeNo) -> bool {
        self.key == *key && self.mode == mode
    }
}
