//! The last stage of a chained table, and its probes.

use std::sync::Arc;
// Relaxed: nothing writes the heads any more.
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Chaining;
use super::chains::{ChainWriter, Chains, Chunk, POSITION_BITS, Row, hash};
use crate::hash::Mixer;
use crate::index::{Bloom, Conflict, Hits, Source};

/// The chunks that one task links again.
const TASK_CHUNKS: usize = 64;

/// The linking that is left once all rows have arrived.
#[derive(Debug)]
pub struct Linkage {
    chains: Arc<Chains>,
    rows: usize,
    work: Work,
}

#[derive(Debug)]
enum Work {
    /// Link the source's rows. A task borrows a writer, so that chunks get filled.
    Insert(Mutex<Vec<ChainWriter>>),
    /// Link these chunks again, one group a task.
    Relink(Vec<Mutex<Vec<Chunk>>>),
}

impl Linkage {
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

    pub fn tasks(&self, source: &dyn Source) -> usize {
        match &self.work {
            Work::Insert(_) => source.parts(),
            Work::Relink(groups) => groups.len(),
        }
    }

    pub fn run(&self, task: usize, source: &dyn Source) -> Result<(), Conflict> {
        match &self.work {
            Work::Insert(writers) => {
                let idle = writers.lock().pop();
                let mut writer = idle.unwrap_or_else(|| ChainWriter::new(Arc::clone(&self.chains)));
                source.read(task, &mut |words, values| {
                    words.iter().zip(values).for_each(|(&word, &value)| writer.insert(word, value));
                    Ok(())
                })?;
                writers.lock().push(writer);
            }
            Work::Relink(groups) => {
                let mut chunks = groups[task].lock();
                for chunk in &mut *chunks {
                    let (len, mut linked) = (chunk.rows.len(), 0);
                    (0..len).for_each(|at| self.chains.queue(chunk, at, &mut linked));
                    self.chains.drain(chunk, len, &mut linked);
                }
                self.chains.chunks.lock().append(&mut chunks);
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Chained {
        if let Work::Insert(writers) = self.work {
            for writer in writers.into_inner() {
                writer.close();
            }
        }
        let mut chunks = std::mem::take(&mut *self.chains.chunks.lock());
        chunks.sort_unstable_by_key(|chunk| chunk.first);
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

    pub fn find(&self, words: &[u64], hits: &mut Hits) {
        hits.cells.clear();
        hits.cells.extend(hits.rows.iter().map(|&row| self.cell(words[row as usize])));
    }

    pub fn fill(&self, slice: usize, bloom: &mut Bloom) -> bool {
        let Some(chunks) = self.chunks.chunks(TASK_CHUNKS).nth(slice) else { return false };
        chunks.iter().flatten().for_each(|row| bloom.add(row.word));
        true
    }
}
