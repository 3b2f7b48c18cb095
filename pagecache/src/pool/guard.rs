//! Latched pages.

use std::ops::Deref;
use std::{fmt, thread};

use super::copy::PageCopy;
use super::core::Cache;
use crate::frame::{Exclusive, Frame, Shared};
use crate::{Body, Lsn, PageId, page};

/// A page under a shared latch, or a [copy](PageCopy) of one. It stays unchanged until the guard is
/// dropped.
#[must_use = "dropping the guard releases the latch"]
pub struct ReadGuard<'a>(Source<'a>);

enum Source<'a> {
    Latched(Shared<'a>),
    Copied(PageCopy),
}

impl<'a> ReadGuard<'a> {
    #[inline]
    pub(super) fn new(latch: Shared<'a>) -> Self {
        Self(Source::Latched(latch))
    }

    /// Which page this is.
    #[inline]
    pub fn id(&self) -> PageId {
        match &self.0 {
            Source::Latched(latch) => latch.frame().page(),
            Source::Copied(copy) => copy.id(),
        }
    }

    /// The log position of the page's last change.
    #[inline]
    pub fn lsn(&self) -> Lsn {
        match &self.0 {
            Source::Latched(latch) => latch.frame().lsn(),
            Source::Copied(copy) => copy.lsn(),
        }
    }

    /// Whether it holds a latch, and so keeps writers waiting.
    #[inline]
    pub fn is_latched(&self) -> bool {
        matches!(self.0, Source::Latched(_))
    }

    /// Copies the page, unless this is a copy already, and releases its latch.
    pub fn into_copy(self) -> PageCopy {
        match self.0 {
            Source::Latched(_) => PageCopy::new(self.id(), self.lsn(), &self),
            Source::Copied(copy) => copy,
        }
    }
}

impl From<PageCopy> for ReadGuard<'_> {
    fn from(copy: PageCopy) -> Self {
        Self(Source::Copied(copy))
    }
}

impl Deref for ReadGuard<'_> {
    type Target = Body;

    #[inline]
    fn deref(&self) -> &Body {
        match &self.0 {
            Source::Latched(latch) => page::body(latch.bytes()),
            Source::Copied(copy) => copy,
        }
    }
}

/// A page under the exclusive latch.
///
/// Change it in this order: [`body_mut`](Self::body_mut), append to the log,
/// [`set_lsn`](Self::set_lsn), drop. A guard that is dropped by a panic after a change poisons the
/// pool, so that nobody reads or writes the half-changed page. A change that a destructor begins
/// while its thread unwinds is an ordinary one.
#[must_use = "dropping the guard releases the latch"]
pub struct WriteGuard<'a> {
    pub(super) latch: Exclusive<'a>,
    cache: &'a Cache,
    pub(super) contents: Contents,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contents {
    /// No change is under way.
    Consistent,
    /// A panic from now on may leave it half changed.
    Changing,
    /// Zeros that stand in for a page that was not read, and must not outlive the guard.
    Blank,
}

impl<'a> WriteGuard<'a> {
    #[inline]
    pub(super) fn new(cache: &'a Cache, latch: Exclusive<'a>, contents: Contents) -> Self {
        Self { latch, cache, contents }
    }

    /// Which page this is.
    #[inline]
    pub fn id(&self) -> PageId {
        self.latch.frame().page()
    }

    /// The log position of the page's last change.
    #[inline]
    pub fn lsn(&self) -> Lsn {
        self.latch.frame().lsn()
    }

    /// Marks the page dirty and returns its body for changing.
    #[inline]
    pub fn body_mut(&mut self) -> &mut Body {
        self.change();
        page::body_mut(self.latch.bytes_mut())
    }

    /// Marks the page dirty, and keeps it off the disk until the log is flushed up to `lsn`.
    #[inline]
    pub fn set_lsn(&mut self, lsn: Lsn) {
        self.change();
        self.latch.frame().set_lsn(lsn);
    }

    /// Declares the changes so far complete, for a caller who keeps the latch. A panic then poisons
    /// the pool only if the page has been changed again.
    #[inline]
    pub fn finish_change(&mut self) {
        if self.contents == Contents::Changing {
            self.contents = Contents::Consistent;
        }
    }

    #[inline]
    fn change(&mut self) {
        if self.contents != Contents::Changing {
            // A panic that came before the change did not interrupt it.
            self.contents =
                if thread::panicking() { Contents::Consistent } else { Contents::Changing };
        }
        self.latch.frame().mark_dirty();
    }
}

impl Deref for WriteGuard<'_> {
    type Target = Body;

    #[inline]
    fn deref(&self) -> &Body {
        page::body(self.latch.bytes())
    }
}

impl Drop for WriteGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.contents == Contents::Blank || thread::panicking() {
            clean_up(self.cache, self.latch.frame(), self.contents);
        }
    }
}

#[cold]
#[inline(never)]
fn clean_up(cache: &Cache, frame: &Frame, contents: Contents) {
    match contents {
        Contents::Consistent => {}
        Contents::Changing => {
            cache.poison.set(format_args!("a panic left {} half changed", frame.page()))
        }
        Contents::Blank => cache.discard(frame),
    }
}

impl fmt::Debug for ReadGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadGuard").field(&self.id()).finish()
    }
}

impl fmt::Debug for WriteGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WriteGuard").field(&self.id()).finish()
    }
}
