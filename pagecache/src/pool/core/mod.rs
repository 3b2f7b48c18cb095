//! The state behind a pool, in three parts. Each is handed those before it.
//!
//! - [`Cache`]: the frames, and which page is in which.
//! - [`Disk`]: the files, and writing pages under the write-ahead rule.
//! - [`Replacement`]: which page gives way.
//!
//! [`Core`] joins them to latch a page when the hit path fails: it waits for the page, or gives it
//! a frame and reads it.

mod behind;
mod cache;
mod counters;
mod disk;
mod empty;
mod files;
mod hints;
mod load;
mod poison;
mod queue;
mod replacement;

pub(super) use self::cache::{Cache, NOWHERE};
pub(super) use self::counters::Event;
pub(super) use self::disk::{Disk, IfBusy};
pub(super) use self::files::Files;
pub(super) use self::load::Load;
pub(super) use self::replacement::{Replacement, Search, Use, probation_frames};
use crate::frame::{Exclusive, Latch, Refusal};
use crate::sync::native::FairMutex;
use crate::{Error, FrameId, PageId, Result};

/// The cache comes first, so that a hit finds it at the core's own address.
#[repr(C)]
pub(super) struct Core {
    pub(super) cache: Cache,
    pub(super) disk: Disk,
    pub(super) replacement: Replacement,
    /// Held for a whole resize.
    pub(super) resizing: FairMutex<()>,
}

pub(super) enum Found<'a, const X: bool> {
    Cached(Latch<'a, X>),
    Absent(Load<'a>),
    Busy,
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
        let latch = self.find(page, hint, usage, IfBusy::Wait)?.load()?;
        Ok(latch.expect("a request that waits is never busy"))
    }

    #[cold]
    #[inline(never)]
    pub(super) fn try_fetch<const X: bool>(
        &self,
        page: PageId,
        hint: FrameId,
    ) -> Result<Option<Latch<'_, X>>, Box<Error>> {
        Ok(self.find(page, hint, Use::Normal, IfBusy::Skip)?.load()?)
    }

    /// Latches `page` where it is cached, or else maps a frame to it.
    pub(super) fn find<const X: bool>(
        &self,
        page: PageId,
        mut hint: FrameId,
        usage: Use,
        if_busy: IfBusy,
    ) -> Result<Found<'_, X>> {
        loop {
            self.cache.poison.check()?;
            if hint.index() < self.cache.frames.len() {
                match self.latch_cached(hint, page, if_busy) {
                    Ok(latch) => return self.accept(latch, usage).map(Found::Cached),
                    Err(Refusal::Busy) => return Ok(Found::Busy),
                    Err(Refusal::Gone) => {}
                }
            }
            // A table that gives the same wrong hint again is put right by the insert below.
            if let Some(newer) = self.cache.relocate(page, hint) {
                hint = newer;
                continue;
            }
            self.disk.files.with_page(page, X, |_| ())?;
            let is_cached = || self.cache.holder_of(page).is_some();
            let Some(victim) =
                self.replacement.victim_unless(&self.cache, &self.disk, is_cached)?
            else {
                continue;
            };
            match self.begin_load(victim, page, X, usage)? {
                Ok(load) => {
                    self.cache.counters.add(Event::Miss, 1);
                    return Ok(Found::Absent(load));
                }
                Err(winner) => hint = winner,
            }
        }
    }

    fn latch_cached<const X: bool>(
        &self,
        id: FrameId,
        page: PageId,
        if_busy: IfBusy,
    ) -> Result<Latch<'_, X>, Refusal> {
        match self.cache.frames.try_latch(id, page) {
            Err(Refusal::Busy) if if_busy == IfBusy::Wait => {
                self.cache.counters.add(Event::Wait, 1);
                self.cache.frames.latch(id, page).ok_or(Refusal::Gone)
            }
            outcome => outcome,
        }
    }

    /// Makes the checks and counts of the hit path, for a latch that was taken outside it.
    fn accept<'a, const X: bool>(&self, latch: Latch<'a, X>, usage: Use) -> Result<Latch<'a, X>> {
        self.cache.poison.check()?;
        let frame = latch.frame();
        if X && frame.state().is_read_only() {
            return Err(Error::ReadOnly(frame.page().file()));
        }
        self.cache
            .counters
            .add(Event::Hit, 1 + frame.adjust_credit(i64::from(usage == Use::Normal)));
        Ok(latch)
    }

    /// Maps an empty frame to `page`, or returns the frame that got there first.
    pub(super) fn begin_load<'a>(
        &'a self,
        victim: Exclusive<'a>,
        page: PageId,
        for_writing: bool,
        usage: Use,
    ) -> Result<Result<Load<'a>, FrameId>> {
        let (frame, used) = (victim.frame(), usage == Use::Normal);
        let load = Load::begin(&self.cache, &self.disk, victim, page, for_writing, used)?;
        Ok(load.inspect(|_| self.replacement.admit(&self.cache, frame, page, usage)))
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
