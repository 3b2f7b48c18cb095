//! Timing each operation over all pages of a pool.

use anyhow::{Context, Result, ensure};
use buftable::reference::{Hashed, Unlocked};
use buftable::{FrameId, RandomHasher};

use super::input::{Input, Mapping, Table, Tag};
use crate::harness::{Elapsed, Sample, on_threads, time};

/// A way to call a table. The changes say whether they took place.
///
/// Implementations are `inline(always)`. Left to itself, the compiler makes only some tables pay for
/// a call.
pub trait Calls {
    /// What names a page.
    type Key;

    /// The frame of `key`.
    fn lookup(&self, key: &Self::Key) -> Option<FrameId>;
    /// Maps `key` unless it is mapped.
    fn insert(&mut self, key: &Self::Key, frame: FrameId) -> bool;
    /// Unmaps `key` if it is mapped to `frame`.
    fn remove(&mut self, key: &Self::Key, frame: FrameId) -> bool;
}

macro_rules! calls {
    ($type:ty, $key:ty, $owner:ident) => {
        impl Calls for $type {
            type Key = $key;

            #[inline(always)]
            fn lookup(&self, key: &$key) -> Option<FrameId> {
                $owner::lookup(self, key)
            }

            #[inline(always)]
            fn insert(&mut self, key: &$key, frame: FrameId) -> bool {
                $owner::insert(self, key, frame) == Ok(None)
            }

            #[inline(always)]
            fn remove(&mut self, key: &$key, frame: FrameId) -> bool {
                $owner::remove(self, key, frame)
            }
        }
    };
}
calls!(&Table, Tag, Table);
calls!(Unlocked<'_, Tag, RandomHasher>, Hashed<Tag>, Unlocked);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert,
    Hit,
    Miss,
    Remove,
}

impl Operation {
    pub const ALL: [Self; 4] = [Self::Insert, Self::Hit, Self::Miss, Self::Remove];

    pub fn name(self) -> &'static str {
        ["insert", "hit", "miss", "remove"][self as usize]
    }

    pub fn about(self) -> &'static str {
        match self {
            Self::Insert => "map the pages",
            Self::Hit => "look up mapped pages",
            Self::Miss => "look up absent pages",
            Self::Remove => "unmap the pages",
        }
    }

    /// The pages to visit: all of them, or the last `ops`.
    fn mappings(self, input: &Input, ops: usize) -> &[Mapping] {
        let all = match self {
            Self::Insert => &input.loaded,
            Self::Hit | Self::Remove => &input.visited,
            Self::Miss => &input.absent,
        };
        &all[all.len().saturating_sub(ops)..]
    }

    /// Times about `ops` public calls, on a `handle` for each thread. Only lookups can run on
    /// several.
    pub fn whole<C: Calls<Key = Tag>>(
        self,
        handle: impl Fn() -> C + Sync,
        input: &Input,
        ops: usize,
        threads: usize,
    ) -> Result<Sample> {
        let mappings = self.mappings(input, ops);
        let passes = ops / mappings.len();
        let elapsed = if threads == 1 {
            self.repeat(&mut handle(), mappings, passes)?
        } else {
            let timed = on_threads(threads, |worker| {
                // Each thread visits all pages, from a start of its own.
                let (back, front) = mappings.split_at(worker.share(mappings.len()).start);
                let mut table = handle();
                worker.timed(|| {
                    (0..passes).try_for_each(|_| {
                        self.pass(&mut table, front.iter())?;
                        self.pass(&mut table, back.iter())
                    })
                })
            });
            timed?.elapsed
        };
        Ok(Sample::rate(threads * passes * mappings.len(), elapsed))
    }

    /// Times about `ops` calls that take no lock, on keys that are hashed already.
    pub fn bare(self, table: &mut Table, input: &Input, ops: usize) -> Result<Sample> {
        let mut unlocked = table.unlocked().context("the table has another handle")?;
        let hashed: Vec<_> = self
            .mappings(input, ops)
            .iter()
            .map(|&(tag, frame)| (unlocked.hashed(tag), frame))
            .collect();
        let passes = ops / hashed.len();
        Ok(Sample::rate(passes * hashed.len(), self.repeat(&mut unlocked, &hashed, passes)?))
    }

    /// Changes are undone off the clock. Inserts are undone in reverse, which keeps the baseline's
    /// free lists in address order: its best case. Removals are undone in an unrelated order, or
    /// each arm would find every key at one end of its chain.
    fn repeat<C: Calls>(
        self,
        table: &mut C,
        mappings: &[(C::Key, FrameId)],
        passes: usize,
    ) -> Result<Elapsed> {
        let mut elapsed = Elapsed::default();
        for _ in 0..passes {
            if self == Self::Insert {
                Self::Remove.pass(table, mappings.iter().rev())?;
            }
            elapsed += time(|| self.pass(table, mappings.iter()))?.elapsed;
            if self == Self::Remove {
                Self::Insert.pass(table, scattered(mappings))?;
            }
        }
        Ok(elapsed)
    }

    fn pass<'a, C: Calls<Key: 'a>>(
        self,
        table: &mut C,
        mappings: impl Iterator<Item = &'a (C::Key, FrameId)>,
    ) -> Result<()> {
        let right = match self {
            Self::Insert => for_all::<{ Self::Insert as usize }, C>(table, mappings),
            Self::Hit => for_all::<{ Self::Hit as usize }, C>(table, mappings),
            Self::Miss => for_all::<{ Self::Miss as usize }, C>(table, mappings),
            Self::Remove => for_all::<{ Self::Remove as usize }, C>(table, mappings),
        };
        ensure!(right, "{} gave a wrong answer", self.name());
        Ok(())
    }
}

fn scattered<T>(items: &[T]) -> impl Iterator<Item = &T> {
    /// Larger than any list, so that its multiples reach every place.
    const PRIME: usize = 2_654_435_761;
    (0..items.len()).map(|step| &items[step * PRIME % items.len()])
}

/// Compiled once for each operation and not inlined, so that its loop has the registers to itself.
#[inline(never)]
fn for_all<'a, const OPERATION: usize, C: Calls<Key: 'a>>(
    table: &mut C,
    mappings: impl Iterator<Item = &'a (C::Key, FrameId)>,
) -> bool {
    for (key, frame) in mappings {
        let right = match Operation::ALL[OPERATION] {
            Operation::Insert => table.insert(key, *frame),
            Operation::Hit => table.lookup(key) == Some(*frame),
            Operation::Miss => table.lookup(key).is_none(),
            Operation::Remove => table.remove(key, *frame),
        };
        if !right {
            return false;
        }
    }
    true
}

pub fn with_size(sample: Sample, table: &Table) -> Sample {
    sample.lower("bytes_per_frame", table.memory_bytes() as f64 / table.frames() as f64)
}

pub fn hinted_hits(table: &Table, input: &Input, ops: usize) -> Result<Sample> {
    let mappings = Operation::Hit.mappings(input, ops);
    let passes = ops / mappings.len();
    let timed = time(|| {
        for _ in 0..passes {
            for (tag, frame) in mappings {
                ensure!(table.hint(tag) == Some(*frame), "a hint missed its frame");
            }
        }
        Ok(())
    })?;
    Ok(Sample::rate(passes * mappings.len(), timed.elapsed))
}

pub fn batched_hits(table: &Table, input: &Input, ops: usize) -> Result<Sample> {
    const BATCH: usize = 256;
    let (tags, frames): (Vec<Tag>, Vec<_>) =
        Operation::Hit.mappings(input, ops).iter().map(|&(tag, frame)| (tag, Some(frame))).unzip();
    let passes = ops / tags.len();
    let mut found = [None; BATCH];
    let timed = time(|| {
        for _ in 0..passes {
            for (tags, frames) in tags.chunks(BATCH).zip(frames.chunks(BATCH)) {
                table.lookup_many(tags, &mut found[..tags.len()]);
                ensure!(found[..tags.len()] == *frames, "a batch gave a wrong answer");
            }
        }
        Ok(())
    })?;
    Ok(Sample::rate(passes * tags.len(), timed.elapsed))
}

/// Replaces about `ops / 2` pages by absent ones, and those by the first again.
pub fn replace(table: &Table, input: &Input, ops: usize, threads: usize) -> Result<Sample> {
    let pages = input.visited.len().min(ops / 2);
    let passes = (ops / 2).div_ceil(pages);
    let timed = on_threads(threads, |worker| {
        let share = worker.share(pages);
        let (visited, absent) = (&input.visited[share.clone()], &input.absent[share]);
        worker.timed(|| {
            (0..passes).try_for_each(|_| {
                replace_all(table, visited, absent)?;
                replace_all(table, absent, visited)
            })
        })
    })?;
    Ok(Sample::rate(2 * passes * pages, timed.elapsed))
}

fn replace_all(table: &Table, old: &[Mapping], new: &[Mapping]) -> Result<()> {
    for ((old, frame), (new, _)) in old.iter().zip(new) {
        let right = table.lookup(new).is_none()
            && table.remove(old, *frame)
            && table.insert(new, *frame) == Ok(None);
        ensure!(right, "the page of frame {frame} was not replaced");
    }
    Ok(())
}
