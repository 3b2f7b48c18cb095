//! Writes one thread's rows to partitions.
//!
//! Each piece is sorted by partition while it is in the processor's cache. When the buffer is full,
//! each partition's slices of all pieces are joined into blocks.

use std::ops::Range;
use std::sync::Arc;

use super::{HOT_PARTITION, Partitions};
use crate::Result;
use crate::format::{Kernel, Keyed, Piece};
use crate::hash::scale;
use crate::index::Bloom;
use crate::meter::Charge;
use crate::plan::Context;

/// A filter that drops little is tried again after this many pieces.
const BLOOM_PAUSE_PIECES: u32 = 32;

pub struct Partitioner<F: Kernel> {
    context: Context<F>,
    partitions: Arc<Partitions>,
    /// Rows that it does not pass are dropped.
    bloom: Option<Arc<Bloom>>,
    bloom_pause: u32,
    /// Sorted rows, with the start of each partition among them, and the end of the last.
    buffered: Vec<(F::Rows, Vec<u32>)>,
    charge: Charge,
    /// Each row's partition; past the last for a row that is dropped.
    targets: Vec<u8>,
    order: Vec<u32>,
    block: Vec<u8>,
}

type RowSlice<'a, F> = (&'a <F as Kernel>::Rows, Range<usize>);

impl<F: Kernel> Partitioner<F> {
    pub fn new(
        context: &Context<F>,
        partitions: Arc<Partitions>,
        bloom: Option<Arc<Bloom>>,
    ) -> Self {
        let (buffered, targets, order, block) = Default::default();
        let (charge, context) = (context.meter.charge(0), context.clone());
        Self { context, partitions, bloom, bloom_pause: 0, buffered, charge, targets, order, block }
    }

    pub fn push(&mut self, piece: &Piece<F>) -> Result<()> {
        self.assign_partitions(piece);
        let bounds = sort(&self.targets, self.context.limits.fanout + 2, &mut self.order);
        if self.order.is_empty() {
            return Ok(());
        }
        if self.charge.bytes() + piece.bytes > self.context.limits.buffer_bytes {
            self.flush()?;
        }
        let (rows, bytes) =
            self.context.format.reorder(self.partitions.role, piece, &self.order)?;
        self.charge.set(self.charge.bytes() + bytes + size_of_val(&*bounds));
        self.buffered.push((rows, bounds));
        Ok(())
    }

    fn assign_partitions(&mut self, piece: &Piece<F>) {
        let (words, fanout) = (piece.rows.words(), self.context.limits.fanout);
        let Partitions { role, mixer, .. } = *self.partitions;
        let dropped = fanout as u8 + 2;
        let hot_word = self.partitions.hot_word();
        let target = |word: u64| match (hot_word, scale(mixer.mix(word), fanout)) {
            (Some(hot), _) if word == hot => HOT_PARTITION as u8,
            (Some(_), HOT_PARTITION) => HOT_PARTITION as u8 + 1,
            (_, hashed) => hashed as u8,
        };
        self.targets.clear();
        match piece.live.as_ref().filter(|_| !self.context.crosses_nulls) {
            None if hot_word.is_none() => {
                self.targets.extend(words.iter().map(|&word| scale(mixer.mix(word), fanout) as u8));
            }
            None => self.targets.extend(words.iter().map(|&word| target(word))),
            Some(live) => {
                let is_kept = self.context.needs_unmatched(role);
                let for_nulls = if is_kept { fanout as u8 + role as u8 } else { dropped };
                self.targets.resize(words.len(), for_nulls);
                live.iter()
                    .for_each(|&row| self.targets[row as usize] = target(words[row as usize]));
            }
        }
        let Some(bloom) = &self.bloom else { return };
        if self.bloom_pause > 0 {
            self.bloom_pause -= 1;
            return;
        }
        let mut passed = 0;
        for (target, &word) in self.targets.iter_mut().zip(words) {
            let passes = bloom.may_contain(word);
            *target = std::hint::select_unpredictable(passes, *target, dropped);
            passed += usize::from(passes);
        }
        if passed > words.len() - words.len() / 8 {
            self.bloom_pause = BLOOM_PAUSE_PIECES;
        }
    }

    /// Writes out all buffered rows.
    pub fn flush(&mut self) -> Result<()> {
        let buffered = std::mem::take(&mut self.buffered);
        for partition in 0..self.context.limits.fanout + 2 {
            let slices = buffered.iter().map(|(rows, bounds)| {
                (rows, bounds[partition] as usize..bounds[partition + 1] as usize)
            });
            self.write_partition(partition, slices.filter(|(_, range)| !range.is_empty()))?;
        }
        self.charge.set(0);
        Ok(())
    }

    /// Joins the slices into blocks that are no larger than a piece may be.
    fn write_partition<'a>(
        &mut self,
        partition: usize,
        slices: impl Iterator<Item = RowSlice<'a, F>>,
    ) -> Result<()> {
        let role = self.partitions.role;
        let (mut group, mut rows, mut bytes) = (Vec::new(), 0, 0);
        for (source, range) in slices {
            let weight = self.context.format.weigh(role, source, range.clone());
            let limits = &self.context.limits;
            if rows + range.len() > limits.piece_rows[role] || bytes + weight > limits.piece_bytes {
                self.write_block(partition, &group)?;
                group.clear();
                (rows, bytes) = (0, 0);
            }
            (rows, bytes) = (rows + range.len(), bytes + weight);
            group.push((source, range));
        }
        self.write_block(partition, &group)
    }

    fn write_block(&mut self, partition: usize, group: &[RowSlice<'_, F>]) -> Result<()> {
        if group.is_empty() {
            return Ok(());
        }
        let format = &self.context.format;
        self.block.clear();
        match format.encode(self.partitions.role, group, &mut self.block) {
            Err(error) if error.is_overflow() && group.len() > 1 => {
                let (front, back) = group.split_at(group.len() / 2);
                self.write_block(partition, front)?;
                return self.write_block(partition, back);
            }
            outcome => outcome?,
        }
        let rows = group.iter().map(|(_, range)| range.len()).sum();
        let rows_max = self.context.limits.piece_rows[self.partitions.role];
        assert!(rows <= rows_max, "a block must be read back as one piece");
        // A block may be smaller than its rows are once they are read back.
        let weigh = |(source, range): &RowSlice<'_, F>| {
            format.weigh(self.partitions.role, source, range.clone())
        };
        let read_bytes = self.block.len().max(group.iter().map(weigh).sum());
        let bytes = read_bytes + format.piece_overhead_bytes() + rows * format.key_row_bytes();
        self.partitions.append(partition, &mut self.block, rows, bytes)
    }
}

/// A counting sort. Fills `order` with the rows whose target is below `partitions`, and returns
/// where each partition starts in it, and where the last ends.
fn sort(targets: &[u8], partitions: usize, order: &mut Vec<u32>) -> Vec<u32> {
    let mut next = [0u32; 256];
    targets.iter().for_each(|&target| next[usize::from(target)] += 1);
    let mut start = 0;
    for count in &mut next[..=partitions] {
        start += std::mem::replace(count, start);
    }
    let bounds = next[..=partitions].to_vec();
    order.resize(targets.len(), 0);
    let places = &mut order[..];
    for (row, &target) in targets.iter().enumerate() {
        let place = &mut next[usize::from(target)];
        places[*place as usize] = row as u32;
        *place += 1;
    }
    order.truncate(bounds[partitions] as usize);
    bounds
}
