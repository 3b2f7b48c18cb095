//! The pages of a pool, in the orders in which the cases visit them.

use anyhow::{Result, ensure};
use buftable::reference::Arm;
use buftable::{BufTable, FrameId, KeyHasher, TableOptions};
use fastrand::Rng;

/// PostgreSQL's buffer tag: tablespace, database, relation, fork and block.
pub type Tag = [u32; 5];

pub type Table = BufTable<Tag>;

pub type Mapping = (Tag, FrameId);

pub fn tag(relation: u32, block: u32) -> Tag {
    [1663, 16_384, relation, 0, block]
}

pub fn options(frames: usize, arm: Option<Arm>) -> TableOptions {
    let options = TableOptions::new(frames);
    match arm {
        Some(arm) => options.reference(arm),
        None => options,
    }
}

pub fn fill<H: KeyHasher<Tag>>(table: &BufTable<Tag, H>, mappings: &[Mapping]) -> Result<()> {
    for (tag, frame) in mappings {
        ensure!(table.insert(tag, *frame)?.is_none(), "{tag:?} was mapped already");
    }
    Ok(())
}

/// The lists are read from front to back, so fetching a key costs no cache miss of its own.
pub struct Input {
    pub frames: usize,
    /// In the order of loading.
    pub loaded: Vec<Mapping>,
    /// The same in an unrelated order, so that no arm finds its entries where it left off.
    pub visited: Vec<Mapping>,
    /// Pages of another relation, for the frames of `visited`.
    pub absent: Vec<Mapping>,
}

impl Input {
    pub fn new(frames: usize) -> Self {
        let mut rng = Rng::with_seed(frames as u64);
        let mut ids: Vec<FrameId> = (0..frames as u32).map(FrameId::new).collect();
        rng.shuffle(&mut ids);
        let blocks = 0..(frames * 4 / 5) as u32;
        let mut loaded: Vec<Mapping> = blocks.map(|block| tag(1, block)).zip(ids).collect();
        rng.shuffle(&mut loaded);
        let mut visited = loaded.clone();
        rng.shuffle(&mut visited);
        let absent = visited.iter().map(|&([.., block], frame)| (tag(2, block), frame)).collect();
        Self { frames, loaded, visited, absent }
    }

    pub fn filled_table(&self, arm: Option<Arm>) -> Result<Table> {
        let table = options(self.frames, arm).build()?;
        fill(&table, &self.loaded)?;
        Ok(table)
    }
}
