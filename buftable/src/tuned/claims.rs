//! Which frames exist, and which of them hold a key.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use pagecache::{FrameId, TableSize};

use crate::InsertError;
use crate::sync::Region;
use crate::sync::atomic::{AtomicU32, AtomicU64};

const CLAIMS_PER_WORD: usize = u64::BITS as usize;

pub(super) struct Claims {
    /// A bit for each frame, set and cleared inside the edits that add and remove its entry.
    words: Region<AtomicU64>,
    /// Relaxed: a claim reads it under a bucket lock, and a shrink passes through all of those.
    frames: AtomicU32,
}

impl Claims {
    pub fn new(size: TableSize) -> io::Result<Self> {
        let words = Region::zeroed(size.frames_max().div_ceil(CLAIMS_PER_WORD))?;
        Ok(Self { words, frames: AtomicU32::new(size.frames() as u32) })
    }

    #[inline]
    pub fn frames(&self) -> usize {
        self.frames.load(Relaxed) as usize
    }

    pub fn set_frames(&self, frames: usize) {
        self.frames.store(frames as u32, Relaxed);
    }

    #[inline]
    fn bit_of(&self, frame: FrameId) -> (&AtomicU64, u64) {
        let index = frame.get() as usize;
        (&self.words[index / CLAIMS_PER_WORD], 1 << (index % CLAIMS_PER_WORD))
    }

    #[inline]
    pub fn claim(&self, frame: FrameId) -> Result<(), InsertError> {
        if frame.get() as usize >= self.frames() {
            return Err(InsertError::OutOfRange { frame });
        }
        let (word, bit) = self.bit_of(frame);
        // Acquire pairs with `unclaim`: whoever finds the frame's new key finds its last one gone.
        match word.fetch_or(bit, Acquire) & bit {
            0 => Ok(()),
            _ => Err(InsertError::FrameInUse { frame }),
        }
    }

    #[inline]
    pub fn unclaim(&self, frame: FrameId) {
        let (word, bit) = self.bit_of(frame);
        // Release pairs with `claim` and `first_in`.
        let before = word.fetch_and(!bit, Release);
        debug_assert!(before & bit != 0, "frame {frame} had an entry but no claim");
    }

    pub fn len(&self) -> usize {
        let words = &self.words[..self.frames().div_ceil(CLAIMS_PER_WORD)];
        // Relaxed: a count publishes nothing.
        words.iter().map(|word| word.load(Relaxed).count_ones() as usize).sum()
    }

    pub fn first_in(&self, frames: Range<usize>) -> Option<FrameId> {
        frames.map(|index| FrameId::new(index as u32)).find(|&frame| {
            let (word, bit) = self.bit_of(frame);
            // Acquire pairs with `unclaim`, so that no lookup after a shrink finds the frame.
            word.load(Acquire) & bit != 0
        })
    }
}
