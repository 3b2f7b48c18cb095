//! The last linking of a chained table, and its probes.

use std::sync::Arc;
// Relaxed: nothing writes the heads any more.
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Chaining;
use super::chains::{ChainWriter, Chains, Chunk, POSITION_BITS, Row, hash};
use crate::hash::Mixer;

/// The chunks that one task links again.
const TASK_CHUNKS: usize = 64;

/// The linking that is left once all rows have arrived.
#[derive(Debug)]
pub struct ChainLinking {
    chains: Arc<Chains>,
    rows: usize,
    work: Work,
}

#[derive(Debug)]
enum Work {
    /// Link new rows. A task borrows a writer, so that chunks get filled.
    Insert(Mutex<Vec<ChainWriter>>),
    /// Link these chunks again, one group a task.
    Relink(Vec<Mutex<Vec<Chunk>>>),
}

impl ChainLinking {
    /// For rows that have not been linked.
    pub fn fresh(chaining: Chaining, rows: usize, mixer: Mixer) -> Self {
        let chains = Chains::new(chaining, rows, mixer);
        chains.share();
        Self { chains: Arc::new(chains), rows, work: Work::Insert(Mutex::default()) }
    }

    /// For rows that were linked as they arrived: nothing, unless they outnumber the buckets.
    pub fn regrow(chains: Arc<Chains>, rows: usize) -> Self {
        if rows <= chains.heads.len() {
            return Self { chains, rows, work: Work::Relink(Vec::new()) };
        }
        let grown = Chains::new(chains.asked, rows, chains.mixer);
        let mut chunks = std::mem::take(&mut *chains.chunks.lock());
        let mut groups = Vec::new();
        if chains.is_shared() {
            grown.share();
            while chunks.len() > TASK_CHUNKS {
                groups.push(Mutex::new(chunks.split_off(chunks.len() - TASK_CHUNKS)));
            }
        }
        groups.push(Mutex::new(chunks));
        Self { chains: Arc::new(grown), rows, work: Work::Relink(groups) }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many tasks there are, if the new rows come in `parts`.
    pub fn tasks(&self, parts: usize) -> usize {
        match &self.work {
            Work::Insert(_) => parts,
            Work::Relink(groups) => groups.len(),
        }
    }

    /// Runs one task. If the rows are new, `insert` gives that task's part of them to a writer.
    pub fn run<E>(
        &self,
        task: usize,
        insert: impl FnOnce(&mut ChainWriter) -> Result<(), E>,
    ) -> Result<(), E> {
        match &self.work {
            Work::Insert(writers) => {
                let idle = writers.lock().pop();
                let mut writer = idle.unwrap_or_else(|| ChainWriter::new(Arc::clone(&self.chains)));
                insert(&mut writer)?;
                writers.lock().push(writer);
            }
            Work::Relink(groups) => self.relink(&mut groups[task].lock()),
        }
        Ok(())
    }

    fn relink(&self, chunks: &mut Vec<Chunk>) {
        for chunk in &mut *chunks {
            let (len, mut linked) = (chunk.rows.len(), 0);
            (0..len).for_each(|at| self.chains.queue(chunk, at, &mut linked));
            self.chains.drain(chunk, len, &mut linked);
        }
        self.chains.chunks.lock().append(chunks);
    }

    pub fn finish(self) -> Chained {
        if let Work::Insert(writers) = self.work {
            for writer in writers.into_inner() {
                writer.close();
            }
        }
        let mut chunks = std::mem::take(&mut *self.chains.chunks.lock());
        chunks.sort_unstable_by_key(|chunk| chunk.first);
        let linked: usize = chunks.iter().map(|chunk| chunk.rows.len()).sum();
        assert_eq!(linked, self.rows, "a chunk was not submitted");
        Chained {
            chunks: chunks.into_iter().map(|chunk| chunk.rows).collect(),
            chains: self.chains,
        }
    }
}

/// A finished chained table. A cell is the link to the next row with the word.
#[derive(Debug)]
pub struct Chained {
    chains: Arc<Chains>,
    chunks: Vec<Vec<Row>>,
}

impl Chained {
    pub fn bytes(&self) -> usize {
        let rows: usize = self.chunks.iter().map(Vec::capacity).sum();
        rows * size_of::<Row>() + size_of_val(&*self.chains.heads)
    }

    #[inline]
    fn row(&self, link: u64) -> &Row {
        &self.chunks[(link >> POSITION_BITS) as usize - 1][link as usize % (1 << POSITION_BITS)]
    }

    #[inline]
    fn seek(&self, mut link: u64, hash: u32, word: u64) -> u64 {
        while link != 0 {
            let row = self.row(link);
            if row.hash == hash && row.word == word {
                break;
            }
            link = row.next;
        }
        link
    }

    #[inline]
    pub fn cell(&self, word: u64) -> u64 {
        let hash = hash(self.chains.mixer, word);
        self.seek(self.chains.head(hash).load(Relaxed), hash, word)
    }

    #[inline]
    pub fn pop(&self, cell: &mut u64) -> u64 {
        let row = self.row(*cell);
        *cell = self.seek(row.next, row.hash, row.word);
        row.value
    }

    /// Replaces `cells` with the cell of each of the `rows` of `words`.
    pub fn find(&self, words: &[u64], rows: &[u32], cells: &mut Vec<u64>) {
        cells.clear();
        cells.extend(rows.iter().map(|&row| self.cell(words[row as usize])));
    }

    /// The words of one slice of the rows, if there is such a slice.
    pub fn words(&self, slice: usize) -> Option<impl Iterator<Item = u64>> {
        Some(self.chunks.chunks(TASK_CHUNKS).nth(slice)?.iter().flatten().map(|row| row.word))
    }
}
