//! What locks are taken on.

use std::fmt;
use std::hash::{Hash, Hasher};

use pagecache::{FileId, PageId, PageNo};

/// A type whose values can be locked: any that is `Hash + Eq + Clone`.
///
/// A lock keeps two copies of its tag, so cloning should be cheap. `eq`, `clone` and `drop` run
/// under the manager's latches: they must not panic, or call the manager.
pub trait LockTag: Hash + Eq + Clone {}

impl<T: Hash + Eq + Clone> LockTag for T {}

/// The ready-made tag. Tags of different kinds never conflict: a row lock says nothing about the
/// row's page or relation, so take a weak lock on the relation first.
///
/// Relations are the hot tags, whose weak locks take the fast path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag {
    // Two plain words hash and compare without a branch, which an enum would not.
    kind_and_file: u64,
    number: u64,
}

/// What a [`Tag`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// A table or an index.
    Relation(FileId),
    /// A page.
    Page(PageId),
    /// A row, by its page and its slot there.
    Row(PageId, u32),
    /// A row, by its relation and its key.
    Key(FileId, u64),
    /// A transaction.
    Transaction(u64),
    /// Whatever the application means by the number.
    Advisory(u64),
}

const RELATION: u32 = 0;
const PAGE: u32 = 1;
const ROW: u32 = 2;
const KEY: u32 = 3;
const TRANSACTION: u32 = 4;
const ADVISORY: u32 = 5;
const NO_FILE: FileId = FileId::new(0);

const fn join(high: u32, low: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

const fn split(word: u64) -> (u32, u32) {
    ((word >> 32) as u32, word as u32)
}

impl Tag {
    #[inline]
    const fn new(kind: u32, file: FileId, number: u64) -> Self {
        Self { kind_and_file: join(kind, file.get()), number }
    }

    /// A table or an index.
    #[inline]
    pub const fn relation(file: FileId) -> Self {
        Self::new(RELATION, file, 0)
    }

    /// A page.
    #[inline]
    pub const fn page(page: PageId) -> Self {
        Self::new(PAGE, page.file(), join(page.page().get(), 0))
    }

    /// The row in `slot` of `page`.
    #[inline]
    pub const fn row(page: PageId, slot: u32) -> Self {
        Self::new(ROW, page.file(), join(page.page().get(), slot))
    }

    /// The row of `file` that has this key or row number, wherever it is stored.
    #[inline]
    pub const fn key(file: FileId, key: u64) -> Self {
        Self::new(KEY, file, key)
    }

    /// A transaction. It locks its own id exclusively, and others wait for its end by sharing it.
    #[inline]
    pub const fn transaction(id: u64) -> Self {
        Self::new(TRANSACTION, NO_FILE, id)
    }

    /// A number whose meaning is up to the application.
    #[inline]
    pub const fn advisory(id: u64) -> Self {
        Self::new(ADVISORY, NO_FILE, id)
    }

    /// Whether this names a relation.
    #[inline]
    pub const fn is_relation(&self) -> bool {
        split(self.kind_and_file).0 == RELATION
    }

    /// What this names.
    pub const fn target(&self) -> Target {
        let (kind, file) = split(self.kind_and_file);
        let (page, slot) = split(self.number);
        let file = FileId::new(file);
        let page = PageId::new(file, PageNo::new(page));
        match kind {
            RELATION => Target::Relation(file),
            PAGE => Target::Page(page),
            ROW => Target::Row(page, slot),
            KEY => Target::Key(file, self.number),
            TRANSACTION => Target::Transaction(self.number),
            _ => Target::Advisory(self.number),
        }
    }
}

impl Hash for Tag {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from(self.kind_and_file) << 64 | u128::from(self.number));
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.target() {
            Target::Relation(file) => write!(f, "relation {file}"),
            Target::Page(page) => write!(f, "{page}"),
            Target::Row(page, slot) => write!(f, "row {slot} of {page}"),
            Target::Key(file, key) => write!(f, "key {key} of relation {file}"),
            Target::Transaction(id) => write!(f, "transaction {id}"),
            Target::Advisory(id) => write!(f, "advisory lock {id}"),
        }
    }
}

impl fmt::Debug for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
