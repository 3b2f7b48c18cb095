//! Filling a frame with its page.

use std::sync::Arc;

use super::cache::Cache;
use super::disk::Disk;
use super::files::OpenFile;
use crate::frame::Exclusive;
use crate::fs::ReadAt;
use crate::{FrameId, PageId, PageNo, Result, page};

/// A frame that is mapped to a page, but does not hold its bytes yet. Others who want the page
/// wait for the latch. Unless the load is finished, dropping it frees the frame.
pub(crate) struct Load<'a> {
    cache: &'a Cache,
    disk: &'a Disk,
    file: Arc<OpenFile>,
    page: PageNo,
    latch: Option<Exclusive<'a>>,
}

impl<'a> Load<'a> {
    /// Maps an empty frame to `page`, or frees it and returns the frame that got there first.
    /// `used` counts the access towards keeping the page.
    #[inline]
    pub(super) fn begin(
        cache: &'a Cache,
        disk: &'a Disk,
        victim: Exclusive<'a>,
        page: PageId,
        for_writing: bool,
        used: bool,
    ) -> Result<Result<Self, FrameId>> {
        let frame = victim.frame();
        // The file cannot shrink between the check and the label, so a truncation either makes
        // this fail or finds the label.
        let file = disk.files.with_page(page, for_writing, |file| {
            frame.label(page, !file.is_writable(), used);
            file.clone()
        });
        let file = file.inspect_err(|_| cache.free(frame))?;
        let load = Self { cache, disk, file, page: page.page(), latch: Some(victim) };
        let Err(winner) = cache.map(frame, page) else { return Ok(Ok(load)) };
        let _latch = load.finish();
        cache.unlabel(frame);
        cache.free(frame);
        Ok(Err(winner))
    }

    fn latch(&mut self) -> &mut Exclusive<'a> {
        self.latch.as_mut().expect("a load has its latch until it is finished")
    }

    /// Finishes the load from the file.
    pub(super) fn read(mut self) -> Result<Exclusive<'a>> {
        let latch = self.latch.as_mut().expect("a load has its latch until it is finished");
        self.file.read(self.page, latch.bytes_mut())?;
        self.verify()
    }

    /// The read that fills the frame.
    pub(crate) fn read_at(&mut self) -> ReadAt<'_> {
        let offset = page::offset(self.page.get());
        ReadAt::new(self.latch().bytes_mut(), offset)
    }

    /// Takes bytes that were read from the file after the load began.
    pub(crate) fn fill(&mut self, bytes: &page::Page) {
        *self.latch().bytes_mut() = *bytes;
    }

    /// Fills the frame with zeros. The caller must change it or discard it.
    pub(crate) fn blank(mut self) -> Exclusive<'a> {
        self.latch().bytes_mut().fill(0);
        self.finish()
    }

    pub(crate) fn page(&self) -> PageNo {
        self.page
    }

    pub(crate) fn file(&self) -> &Arc<OpenFile> {
        &self.file
    }

    /// Finishes the load once the frame is filled.
    pub(crate) fn verify(mut self) -> Result<Exclusive<'a>> {
        let (disk, latch) = (self.disk, self.latch());
        latch.frame().set_lsn(disk.verify(latch.bytes(), latch.frame().page())?);
        Ok(self.finish())
    }

    fn finish(mut self) -> Exclusive<'a> {
        self.latch.take().expect("a load is finished once")
    }
}

impl Drop for Load<'_> {
    fn drop(&mut self) {
        if let Some(latch) = &self.latch {
            self.cache.discard(latch.frame());
        }
    }
}
