//! A store's pool without the means to write: pages change only through the log.

use std::ops::Range;

use pagecache::{FileId, FrameId, PageId, PageNo, Pool, ReadGuard, Result, Scan, Stats};

/// The methods of [`Pool`] that change no page. A scan shows every commit at once: see
/// [`StoreFile::confirm`](crate::StoreFile::confirm).
#[derive(Clone, Copy, Debug)]
pub struct StorePool<'a>(pub(super) &'a Pool);

#[allow(missing_docs, reason = "each method is the pool's of the same name")]
impl<'a> StorePool<'a> {
    pub fn frames(self) -> usize {
        self.0.frames()
    }

    pub fn resize(self, bytes: usize) -> Result<()> {
        self.0.resize(bytes)
    }

    pub fn stats(self) -> Stats {
        self.0.stats()
    }

    pub fn flush(self) -> Result<()> {
        self.0.flush()
    }

    pub fn poison_cause(self) -> Option<&'a str> {
        self.0.poison_cause()
    }

    pub fn read_ahead(self, file: FileId, pages: Range<PageNo>) -> Result<()> {
        self.0.read_ahead(file, pages)
    }

    pub fn scan(self, file: FileId, pages: Range<PageNo>) -> Scan<'a> {
        self.0.scan(file, pages)
    }
}

/// The methods of [`pagecache::Located`] that change no page. To change this one, give it to
/// [`Change::latch_at`](crate::Change::latch_at).
#[derive(Clone, Copy, Debug)]
pub struct Located<'a>(pub(super) pagecache::Located<'a>);

#[allow(missing_docs, reason = "each method is the pool's of the same name")]
impl<'a> Located<'a> {
    #[inline]
    pub fn id(self) -> PageId {
        self.0.id()
    }

    #[inline]
    pub fn frame(self) -> Option<FrameId> {
        self.0.frame()
    }

    #[inline]
    pub fn prefetch(self, body_offsets: &[usize]) {
        self.0.prefetch(body_offsets);
    }

    #[inline]
    pub fn read_now(self) -> Option<ReadGuard<'a>> {
        self.0.read_now()
    }

    pub fn read_unverified(self, body_offset: usize, into: &mut [u8]) -> bool {
        self.0.read_unverified(body_offset, into)
    }

    pub fn load_if_worthwhile(self) -> bool {
        self.0.load_if_worthwhile()
    }

    #[inline]
    pub fn read(self) -> Result<ReadGuard<'a>> {
        self.0.read()
    }

    #[inline]
    pub fn try_read(self) -> Result<Option<ReadGuard<'a>>> {
        self.0.try_read()
    }
}
