//! The ceiling: a map that is never changed while it is shared, and so needs no lock and no version.

use std::sync::{RwLock, RwLockWriteGuard};

use anyhow::Result;
use buftable::{FrameId, KeyHasher, RandomHasher};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::input::{Input, Mapping, Tag};
use super::operations::{Calls, Operation};
use super::peer::Workload;
use crate::harness::{Lazy, Run, Sample};

pub fn arm(workload: &Workload) -> impl Fn(&Run) -> Result<Sample> + use<> {
    let (workload, input) = (workload.clone(), workload.input.clone());
    let map = Lazy::new(move |run| Ok(RwLock::new(Hashbrown::filled(input.get(run)?))));
    move |run| {
        // The lock is taken once for a whole run.
        let map = map.get(run)?;
        if let Operation::Hit | Operation::Miss = workload.operation {
            let map = &*map.read().expect("no run has panicked");
            return workload.run(|| map, run);
        }
        workload.run(|| map.write().expect("no run has panicked"), run)
    }
}

struct Hashbrown {
    map: HashTable<Mapping>,
    hasher: RandomHasher,
}

impl Hashbrown {
    fn filled(input: &Input) -> Self {
        let (mut map, hasher) = (HashTable::with_capacity(input.frames), RandomHasher::default());
        for mapping in &input.loaded {
            map.insert_unique(hasher.hash(&mapping.0), *mapping, |it| hasher.hash(&it.0));
        }
        Self { map, hasher }
    }
}

/// A shared map refuses every change.
impl Calls for &Hashbrown {
    type Key = Tag;

    #[inline(always)]
    fn lookup(&self, tag: &Tag) -> Option<FrameId> {
        self.map.find(self.hasher.hash(tag), |it| it.0 == *tag).map(|it| it.1)
    }

    fn insert(&mut self, _: &Tag, _: FrameId) -> bool {
        false
    }

    fn remove(&mut self, _: &Tag, _: FrameId) -> bool {
        false
    }
}

impl Calls for RwLockWriteGuard<'_, Hashbrown> {
    type Key = Tag;

    #[inline(always)]
    fn lookup(&self, tag: &Tag) -> Option<FrameId> {
        (&**self).lookup(tag)
    }

    #[inline(always)]
    fn insert(&mut self, tag: &Tag, frame: FrameId) -> bool {
        let Hashbrown { map, hasher } = &mut **self;
        let entry = map.entry(hasher.hash(tag), |it| it.0 == *tag, |it| hasher.hash(&it.0));
        let Entry::Vacant(entry) = entry else { return false };
        entry.insert((*tag, frame));
        true
    }

    #[inline(always)]
    fn remove(&mut self, tag: &Tag, frame: FrameId) -> bool {
        let Hashbrown { map, hasher } = &mut **self;
        map.find_entry(hasher.hash(tag), |it| *it == (*tag, frame)).map(|it| it.remove()).is_ok()
    }
}
