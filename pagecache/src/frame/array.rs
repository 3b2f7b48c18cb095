//! The frames' memory, which can be reached only through a latch.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Index, Range};
use std::ptr::NonNull;

use zerocopy::FromZeros;

use super::descriptor::Frame;
use super::holders::Holder;
use super::latch::{Mode, Refusal};
use crate::fs::Caching;
use crate::memory::{self, Region};
use crate::page::{PAGE_BYTES, Page};
use crate::{FrameId, PageId, sync};

const BLOCK_BYTES: usize = 4096;
const LINE_BYTES: usize = 64;

#[derive(FromZeros)]
#[repr(C, align(4096))]
struct Block(UnsafeCell<[u8; BLOCK_BYTES]>);

// SAFETY: the bytes are only reached through `Latch`, which the frame's latch makes race-free.
unsafe impl Sync for Block {}

/// Descriptors and page memory for the most frames that a pool may have. Neither ever moves.
pub(crate) struct Frames {
    descriptors: sync::Region<Frame>,
    blocks: Region<Block>,
    stride: usize,
}

impl Frames {
    pub(crate) fn new(frames_max: usize, caching: Caching) -> io::Result<Self> {
        // Pages a power of two apart would put all their first lines in the same few cache sets.
        let stride = if caching == Caching::Direct { PAGE_BYTES } else { PAGE_BYTES + LINE_BYTES };
        let bytes = frames_max.checked_mul(stride).ok_or(io::ErrorKind::OutOfMemory)?;
        let blocks = Region::zeroed_growing(bytes.div_ceil(BLOCK_BYTES))?;
        Ok(Self { descriptors: sync::Region::zeroed(frames_max)?, blocks, stride })
    }

    pub(crate) fn len(&self) -> usize {
        self.descriptors.len()
    }

    pub(crate) fn iter(&self, range: Range<usize>) -> impl Iterator<Item = (FrameId, &Frame)> {
        range.map(|index| (FrameId::new(index as u32), &self.descriptors[index]))
    }

    /// Latches `page` in the frame `id`, which may be any number, unless it would have to wait.
    #[inline]
    pub(crate) fn hit<const X: bool>(&self, id: FrameId, page: PageId) -> Option<Latch<'_, X>> {
        let frame = self.descriptors.get(id.index())?;
        // SAFETY: the frame exists and was just latched.
        frame.hit(page, Latch::<X>::MODE).then(|| unsafe { self.held(frame, id) })
    }

    pub(crate) fn try_latch<const X: bool>(
        &self,
        id: FrameId,
        page: PageId,
    ) -> Result<Latch<'_, X>, Refusal> {
        // SAFETY: the frame exists and was just latched.
        self[id].try_latch(page, Latch::<X>::MODE).map(|()| unsafe { self.held(&self[id], id) })
    }

    /// Waits for the latch on `page`, for as long as the frame holds that page.
    pub(crate) fn latch<const X: bool>(&self, id: FrameId, page: PageId) -> Option<Latch<'_, X>> {
        // SAFETY: the frame exists and was just latched.
        self[id].latch(page, Latch::<X>::MODE).then(|| unsafe { self.held(&self[id], id) })
    }

    /// Latches a frame, whatever it holds, if it is idle and has nothing to write.
    pub(crate) fn claim(&self, id: FrameId) -> Option<Exclusive<'_>> {
        // SAFETY: the frame exists and was just latched.
        self[id].claim().then(|| unsafe { self.held(&self[id], id) })
    }

    /// # Safety
    ///
    /// `frame` is `self[id]`, and the caller hands over a latch on it of the right mode.
    #[inline]
    unsafe fn held<'a, const X: bool>(&'a self, frame: &'a Frame, id: FrameId) -> Latch<'a, X> {
        let start = NonNull::from(&*self.blocks).cast::<u8>();
        // SAFETY: `blocks` has `stride` bytes for each descriptor.
        let bytes = unsafe { start.add(id.index() * self.stride) }.cast();
        Latch { frame, bytes, holder: frame.holders.add() }
    }

    pub(crate) fn id_of(&self, frame: &Frame) -> FrameId {
        let offset = std::ptr::from_ref(frame).addr() - self.descriptors.as_ptr().addr();
        FrameId::new((offset / size_of::<Frame>()) as u32)
    }

    #[inline]
    pub(crate) fn prefetch_descriptor(&self, id: FrameId) {
        memory::prefetch_to_write(self.descriptors.as_ptr().wrapping_add(id.index()));
    }

    #[inline]
    pub(crate) fn prefetch_byte(&self, id: FrameId, offset: usize) {
        let at = id.index().wrapping_mul(self.stride).wrapping_add(offset);
        memory::prefetch(self.blocks.as_ptr().wrapping_byte_add(at));
    }

    /// Gives back the memory of frames that the pool has emptied and no longer hands out.
    pub(crate) fn release(&self, range: Range<usize>) {
        let claim = |(id, _)| loop {
            // An evictor may hold the frame for a moment, until it sees that it is out of use.
            match self.claim(id) {
                Some(latch) => break latch,
                None => std::thread::yield_now(),
            }
        };
        let latches: Vec<_> = self.iter(range.clone()).map(claim).collect();
        let is_empty = |latch: &Exclusive<'_>| !latch.frame().state().is_labelled();
        assert!(latches.iter().all(is_empty), "a released frame holds a page");
        let first = (range.start * self.stride).div_ceil(BLOCK_BYTES);
        let end = range.end * self.stride / BLOCK_BYTES;
        // SAFETY: the blocks lie within frames that this thread has latched exclusively.
        unsafe { self.blocks.release_unchecked(first..end.max(first)) }
    }
}

impl Index<FrameId> for Frames {
    type Output = Frame;

    fn index(&self, id: FrameId) -> &Frame {
        &self.descriptors[id.index()]
    }
}

/// A latch on a frame, exclusive if `X`, and with it the right to the frame's bytes.
pub(crate) struct Latch<'a, const X: bool> {
    frame: &'a Frame,
    bytes: NonNull<Page>,
    holder: Holder,
}

pub(crate) type Shared<'a> = Latch<'a, false>;
pub(crate) type Exclusive<'a> = Latch<'a, true>;

// SAFETY: a latch acts as a reference to plain bytes, and any thread may release it.
unsafe impl<const X: bool> Send for Latch<'_, X> {}
// SAFETY: a shared latch value only reads.
unsafe impl<const X: bool> Sync for Latch<'_, X> {}

impl<'a, const X: bool> Latch<'a, X> {
    const MODE: Mode = if X { Mode::Exclusive } else { Mode::Shared };

    #[inline]
    pub(crate) fn frame(&self) -> &'a Frame {
        self.frame.holders.note_use(&self.holder);
        self.frame
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &Page {
        self.frame.holders.note_use(&self.holder);
        // SAFETY: only `bytes_mut` writes, which this latch, or the borrow of it, rules out.
        unsafe { self.bytes.as_ref() }
    }
}

impl<'a> Exclusive<'a> {
    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut Page {
        // SAFETY: there is no other latch on the frame, and no other borrow of this one.
        unsafe { self.bytes.as_mut() }
    }

    /// Keeps the latch, but only shared unless `X`.
    pub(crate) fn into_mode<const X: bool>(self) -> Latch<'a, X> {
        let this = ManuallyDrop::new(self);
        if !X {
            this.frame.downgrade();
        }
        this.frame.holders.remove(&this.holder);
        Latch { frame: this.frame, bytes: this.bytes, holder: this.frame.holders.add() }
    }
}

impl<const X: bool> Drop for Latch<'_, X> {
    #[inline]
    fn drop(&mut self) {
        self.frame.holders.remove(&self.holder);
        self.frame.unlatch(Self::MODE);
    }
}
