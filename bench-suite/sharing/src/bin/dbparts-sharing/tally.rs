//! Adding up the writes by cache line and thread.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;

/// The writes of some operations to lines of type `L`.
pub struct Tally<L> {
    ops: usize,
    lines: HashMap<L, Writes>,
}

struct Writes {
    count: usize,
    /// Writes by another thread than the one before. Each would move the line.
    transfers: usize,
    last_thread: usize,
}

impl<L: Copy + Eq + Hash> Tally<L> {
    pub fn new() -> Self {
        Self { ops: 0, lines: HashMap::new() }
    }

    /// Adds one operation.
    pub fn add(&mut self, thread: usize, writes: &[L]) {
        self.ops += 1;
        for &line in writes {
            let first = Writes { count: 0, transfers: 0, last_thread: thread };
            let writes = self.lines.entry(line).or_insert(first);
            writes.count += 1;
            writes.transfers += usize::from(writes.last_thread != thread);
            writes.last_thread = thread;
        }
    }

    /// The lines that more than one thread wrote, each with its number of writes.
    fn shared(&self) -> impl Iterator<Item = (L, usize)> {
        let shared = self.lines.iter().filter(|(_, writes)| writes.transfers > 0);
        shared.map(|(&line, writes)| (line, writes.count))
    }

    /// The shared line that has so many hotter ones, and its number of writes.
    pub fn ranked(&self, rank: usize) -> Option<(L, usize)> {
        let mut lines: Vec<_> = self.shared().collect();
        lines.sort_unstable_by_key(|&(_, count)| Reverse(count));
        lines.get(rank).copied()
    }
}

/// A line for each metric: its name and its value.
impl<L: Copy + Eq + Hash> fmt::Display for Tally<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        [
            ("hottest_line_writes", self.ranked(0).map_or(0, |(_, count)| count)),
            ("shared_line_writes", self.shared().map(|(_, count)| count).sum()),
            ("line_transfers", self.lines.values().map(|writes| writes.transfers).sum()),
            ("atomic_writes", self.lines.values().map(|writes| writes.count).sum()),
        ]
        .into_iter()
        .try_for_each(|(name, count)| {
            writeln!(f, "{name}_per_op {}", count as f64 / self.ops as f64)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_one_thread_is_not_shared_however_often_it_is_written() {
        let mut tally = Tally::new();
        tally.add(0, &['a', 'a', 'a', 'a', 'b', 'c']);
        tally.add(1, &['b', 'b', 'c', 'd']);
        assert_eq!(
            [0, 1, 2].map(|rank| tally.ranked(rank)),
            [Some(('b', 3)), Some(('c', 2)), None]
        );
        assert_eq!(
            tally.to_string(),
            "hottest_line_writes_per_op 1.5\nshared_line_writes_per_op 2.5\n\
             line_transfers_per_op 1\natomic_writes_per_op 5\n"
        );
    }
}
