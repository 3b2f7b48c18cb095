//! Latching a page when the hit path fails: waiting for it, or giving it a frame and reading it.

use std::sync::Arc;

use super::Core;
use super::files::OpenFile;
use super::stats::Event;
use crate::frame::{Exclusive, Frame, Latch, Refusal};
use crate::{Error, FrameId, PageId, PageVersion, Result, page};

/// What an access says about the page's future.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Normal,
    /// A scan or read-ahead, which is no reason to keep the page.
    Once,
}

/// Whether a request waits for a latch that is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Yes,
    No,
}

pub(super) enum Found<'a, const X: bool> {
    Cached(Latch<'a, X>),
    Absent(Load<'a>),
    Busy,
}

/// A frame that is mapped to a page, but does not hold its bytes yet. Others who want the page
/// wait for the latch. Unless the load is finished, dropping it frees the frame.
pub(super) struct Load<'a> {
    core: &'a Core,
    file: Arc<OpenFile>,
    latch: Option<Exclusive<'a>>,
}

impl<'a> Load<'a> {
    fn latch(&mut self) -> &mut Exclusive<'a> {
        self.latch.as_mut().expect("a load has its latch until it is finished")
    }

    /// Finishes the load from the file.
    fn read(mut self) -> Result<Exclusive<'a>> {
        let latch = self.latch.as_mut().expect("a load has its latch until it is finished");
        self.file.read(latch.frame().page().page(), latch.bytes_mut())?;
        self.verify()
    }

    /// Finishes the load from bytes that were read from the file after it began.
    pub(super) fn copy_from(mut self, bytes: &page::Page) -> Result<Exclusive<'a>> {
        *self.latch().bytes_mut() = *bytes;
        self.verify()
    }

    /// Fills the frame with zeros. The caller must change it or discard it.
    pub(super) fn blank(mut self) -> Exclusive<'a> {
        self.latch().bytes_mut().fill(0);
        self.finish()
    }

    pub(super) fn file(&self) -> &OpenFile {
        &self.file
    }

    fn verify(mut self) -> Result<Exclusive<'a>> {
        let (versions, latch) = (&self.core.versions, self.latch());
        let (page, found) = (latch.frame().page(), PageVersion::of(latch.bytes()));
        let lsn = crate::verify_page_lsn(latch.bytes(), page)?;
        if versions.as_ref().is_some_and(|versions| !versions.is_current(page, found)) {
            return Err(Error::Stale { page, found, lsn });
        }
        latch.frame().set_lsn(lsn);
        Ok(self.finish())
    }

    fn finish(mut self) -> Exclusive<'a> {
        self.latch.take().expect("a load is finished once")
    }
}

impl Drop for Load<'_> {
    fn drop(&mut self) {
        if let Some(latch) = &self.latch {
            self.core.discard(latch.frame());
        }
    }
}

impl Core {
    /// The error is boxed so that the result, and with it the hit path's, fits two registers.
    #[cold]
    #[inline(never)]
    pub(super) fn fetch<const X: bool>(
        &self,
        page: PageId,
        hint: FrameId,
        usage: Use,
    ) -> Result<Latch<'_, X>, Box<Error>> {
        let latch = self.find(page, hint, usage, Wait::Yes)?.load()?;
        Ok(latch.expect("a request that waits is never busy"))
    }

    #[cold]
    #[inline(never)]
    pub(super) fn try_fetch<const X: bool>(
        &self,
        page: PageId,
        hint: FrameId,
    ) -> Result<Option<Latch<'_, X>>, Box<Error>> {
        Ok(self.find(page, hint, Use::Normal, Wait::No)?.load()?)
    }

    /// Latches `page` where it is cached, or else maps a frame to it.
    pub(super) fn find<const X: bool>(
        &self,
        page: PageId,
        mut hint: FrameId,
        usage: Use,
        wait: Wait,
    ) -> Result<Found<'_, X>> {
        loop {
            self.check_poison()?;
            if hint.index() < self.frames.len() {
                match self.latch_cached(hint, page, wait) {
                    Ok(latch) => return self.accept(latch, usage).map(Found::Cached),
                    Err(Refusal::Busy) => return Ok(Found::Busy),
                    Err(Refusal::Gone) => self.hints.forget(page, hint),
                }
            }
            // A table that gives the same wrong hint again is put right by the insert below.
            if let Some(newer) = self.table.lookup(page).filter(|&newer| newer != hint) {
                hint = newer;
                continue;
            }
            self.files.with_page(page, X, |_| ())?;
            let Some(victim) = self.victim_unless(|| self.holder_of(page).is_some())? else {
                continue;
            };
            match self.map(victim, page, X, usage)? {
                Ok(load) => {
                    self.counters.add(Event::Miss, 1);
                    return Ok(Found::Absent(load));
                }
                Err(winner) => hint = winner,
            }
        }
    }

    /// The frame that holds `page` at the moment, as far as can be told without a latch.
    pub(super) fn holder_of(&self, page: PageId) -> Option<FrameId> {
        let holds = |frame: &Frame| frame.state().is_labelled() && frame.page() == page;
        self.table
            .lookup(page)
            .filter(|&id| id.index() < self.frames.len() && holds(&self.frames[id]))
    }

    fn latch_cached<const X: bool>(
        &self,
        id: FrameId,
        page: PageId,
        wait: Wait,
    ) -> Result<Latch<'_, X>, Refusal> {
        match self.frames.try_latch(id, page) {
            Err(Refusal::Busy) if wait == Wait::Yes => {
                self.counters.add(Event::Wait, 1);
                self.frames.latch(id, page).ok_or(Refusal::Gone)
            }
            outcome => outcome,
        }
    }

    /// Does for a slowly won latch what the hit path does in passing.
    fn accept<'a, const X: bool>(&self, latch: Latch<'a, X>, usage: Use) -> Result<Latch<'a, X>> {
        self.check_poison()?;
        let frame = latch.frame();
        if X && frame.state().is_read_only() {
            return Err(Error::ReadOnly(frame.page().file()));
        }
        self.counters.add(Event::Hit, 1 + frame.adjust_credit(i64::from(usage == Use::Normal)));
        Ok(latch)
    }

    /// Maps an empty frame to `page`, or returns the frame that got there first.
    pub(super) fn map<'a>(
        &'a self,
        victim: Exclusive<'a>,
        page: PageId,
        for_writing: bool,
        usage: Use,
    ) -> Result<Result<Load<'a>, FrameId>> {
        let frame = victim.frame();
        // The file cannot shrink between the check and the label, so a truncation either makes
        // this fail or finds the label.
        let file = self.files.with_page(page, for_writing, |file| {
            frame.label(page, !file.is_writable(), usage == Use::Normal);
            file.clone()
        });
        let file = file.inspect_err(|_| self.free(frame))?;
        let load = Load { core: self, file, latch: Some(victim) };
        if let Some(winner) = self.table.insert(page, self.frames.id_of(frame)) {
            let victim = load.finish();
            self.counters.add(Event::Hit, victim.frame().unlabel());
            self.free(frame);
            return Ok(Err(winner));
        }
        self.hints.set(page, self.frames.id_of(frame));
        self.admit(frame, page, usage);
        Ok(Ok(load))
    }

    /// Empties an exclusively latched frame. The mapping goes first and the latch last, so that
    /// nobody can reuse the frame while the table still names it.
    pub(super) fn unmap(&self, frame: &Frame) {
        let (page, id) = (frame.page(), self.frames.id_of(frame));
        self.hints.forget(page, id);
        self.table.remove(page, id);
        self.counters.add(Event::Hit, frame.unlabel());
    }

    /// Empties an exclusively latched frame and offers it to the next miss.
    pub(super) fn discard(&self, frame: &Frame) {
        self.unmap(frame);
        self.free(frame);
    }
}

impl<'a, const X: bool> Found<'a, X> {
    fn load(self) -> Result<Option<Latch<'a, X>>> {
        Ok(match self {
            Self::Cached(latch) => Some(latch),
            Self::Absent(load) => Some(load.read()?.into_mode()),
            Self::Busy => None,
        })
    }
}
