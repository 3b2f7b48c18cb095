//! The count, range and estimated distinct count of the build side's words. They choose the layout.

use crate::extent::Extent;
use crate::hash::{Mixer, scale};

/// The estimate of distinct words errs by about one over the root of this.
const REGISTERS: usize = 512;

#[derive(Clone, Debug)]
pub struct WordStats {
    pub rows: usize,
    /// Of the words as signed numbers, so that a range around zero is a small one.
    pub extent: Extent<i64>,
    /// Each hash picks a register, which keeps the least of them. The more words differ, the
    /// smaller those get.
    least: Box<[u32; REGISTERS]>,
    mixer: Mixer,
}

impl WordStats {
    pub fn new(mixer: Mixer) -> Self {
        Self { rows: 0, extent: Extent(None), least: Box::new([u32::MAX; REGISTERS]), mixer }
    }

    /// Returns the extent of these words alone.
    pub fn add(&mut self, words: &[u64]) -> Extent<i64> {
        let (least, mixer) = (&mut *self.least, self.mixer);
        let extent = Extent::of(words.iter().map(|&word| {
            let hash = mixer.mix(word);
            let (register, rest) = (&mut least[scale(hash, REGISTERS)], (hash >> 23) as u32);
            *register = rest.min(*register);
            word as i64
        }));
        self.rows += words.len();
        self.extent.add(extent);
        extent
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.extent.add(other.extent);
        self.least
            .iter_mut()
            .zip(*other.least)
            .for_each(|(ours, theirs)| *ours = theirs.min(*ours));
    }

    /// About how many words differ; an overestimate if there are only hundreds.
    pub fn distinct(&self) -> usize {
        let sum: f64 = self.least.iter().map(|&least| f64::from(least) + 1.0).sum();
        let mean = sum / REGISTERS as f64 / 2f64.powi(32);
        ((REGISTERS as f64 / mean) as usize).min(self.rows)
    }
}
