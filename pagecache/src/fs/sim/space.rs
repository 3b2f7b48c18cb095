//! The blocks that a file has taken from the disk.

use std::ops::Range;

/// A set of block numbers, as sorted ranges that do not touch, so that preallocation is cheap.
#[derive(Clone, Default)]
pub(super) struct Space(Vec<Range<u64>>);

impl Space {
    pub fn blocks(&self) -> u64 {
        self.0.iter().map(|run| run.end - run.start).sum()
    }

    pub fn contains(&self, block: u64) -> bool {
        self.0.iter().any(|run| run.contains(&block))
    }

    pub fn add(&mut self, mut new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let first = self.0.partition_point(|run| run.end < new.start);
        let end = self.0.partition_point(|run| run.start <= new.end);
        if first < end {
            new = new.start.min(self.0[first].start)..new.end.max(self.0[end - 1].end);
        }
        self.0.splice(first..end, [new]);
    }

    pub fn remove(&mut self, gone: Range<u64>) {
        let rest = |run: Range<u64>| {
            [run.start..run.end.min(gone.start), run.start.max(gone.end)..run.end]
        };
        if !gone.is_empty() {
            self.0 = self.0.drain(..).flat_map(rest).filter(|run| !run.is_empty()).collect();
        }
    }

    pub fn truncate(&mut self, blocks: u64) {
        self.0.retain_mut(|run| {
            run.end = run.end.min(blocks);
            run.start < run.end
        });
    }
}
