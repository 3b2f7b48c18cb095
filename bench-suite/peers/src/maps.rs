//! Concurrent maps beside `buftable`.

use std::cell::OnceCell;
use std::hash::{BuildHasher, Hasher};

use buftable::{FrameId, KeyHasher, RandomHasher};
use dbparts_bench::harness::Plan;
use dbparts_bench::suites::buftable::{Calls, Map, Tag, declare_with};

use crate::versions::version;

const SETUP: &str = "sized for the pool, with our hash function";

pub fn declare(plan: &mut Plan) {
    plan.peer("dashmap", version("dashmap"), SETUP);
    plan.peer("papaya", version("papaya"), &format!("{SETUP}; pinned once a run"));
    plan.peer("scc", version("scc"), &format!("HashIndex, {SETUP}; lookups pin once"));
    declare_with(plan, &|case, workload| {
        case.arm("peer:dashmap", workload.arm::<Dashmap>())
            .arm("peer:papaya", workload.arm::<Papaya>())
            .arm("peer:scc", workload.arm::<Scc>());
    });
}

/// Hashes a tag whole. A general hasher takes it in pieces, which makes the peers far slower.
#[derive(Clone, Default)]
struct TagHash {
    function: RandomHasher,
    hash: u64,
}

impl BuildHasher for TagHash {
    type Hasher = Self;

    #[inline]
    fn build_hasher(&self) -> Self {
        self.clone()
    }
}

impl Hasher for TagHash {
    /// The length, which is the same for all tags.
    #[inline]
    fn write_usize(&mut self, _: usize) {}

    #[inline]
    fn write(&mut self, tag: &[u8]) {
        let tag: &[u8; size_of::<Tag>()] = tag.try_into().expect("only tags are hashed");
        self.hash = self.function.hash(tag);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.hash
    }
}

struct Dashmap(dashmap::DashMap<Tag, FrameId, TagHash>);

impl Map for Dashmap {
    fn with_capacity(entries: usize) -> Self {
        Self(dashmap::DashMap::with_capacity_and_hasher(entries, TagHash::default()))
    }

    fn handle(&self) -> impl Calls<Key = Tag> {
        self
    }
}

impl Calls for &Dashmap {
    type Key = Tag;

    #[inline(always)]
    fn lookup(&self, tag: &Tag) -> Option<FrameId> {
        self.0.get(tag).map(|frame| *frame)
    }

    #[inline(always)]
    fn insert(&mut self, tag: &Tag, frame: FrameId) -> bool {
        self.0.insert(*tag, frame).is_none()
    }

    #[inline(always)]
    fn remove(&mut self, tag: &Tag, frame: FrameId) -> bool {
        self.0.remove_if(tag, |_, mapped| *mapped == frame).is_some()
    }
}

struct Papaya(papaya::HashMap<Tag, FrameId, TagHash>);

struct PinnedPapaya<'a>(papaya::HashMapRef<'a, Tag, FrameId, TagHash, papaya::LocalGuard<'a>>);

impl Map for Papaya {
    fn with_capacity(entries: usize) -> Self {
        Self(papaya::HashMap::with_capacity_and_hasher(entries, TagHash::default()))
    }

    fn handle(&self) -> impl Calls<Key = Tag> {
        PinnedPapaya(self.0.pin())
    }
}

impl Calls for PinnedPapaya<'_> {
    type Key = Tag;

    #[inline(always)]
    fn lookup(&self, tag: &Tag) -> Option<FrameId> {
        self.0.get(tag).copied()
    }

    #[inline(always)]
    fn insert(&mut self, tag: &Tag, frame: FrameId) -> bool {
        self.0.try_insert(*tag, frame).is_ok()
    }

    #[inline(always)]
    fn remove(&mut self, tag: &Tag, frame: FrameId) -> bool {
        matches!(self.0.remove_if(tag, |_, mapped| *mapped == frame), Ok(Some(_)))
    }
}

struct Scc(scc::HashIndex<Tag, FrameId, TagHash>);

/// Only lookups pin. Under one long pin, removed entries would pile up in their buckets.
struct PinnedScc<'a>(&'a Scc, OnceCell<scc::Guard>);

impl Map for Scc {
    fn with_capacity(entries: usize) -> Self {
        Self(scc::HashIndex::with_capacity_and_hasher(entries, TagHash::default()))
    }

    fn handle(&self) -> impl Calls<Key = Tag> {
        PinnedScc(self, OnceCell::new())
    }
}

impl Calls for PinnedScc<'_> {
    type Key = Tag;

    #[inline(always)]
    fn lookup(&self, tag: &Tag) -> Option<FrameId> {
        self.0.0.peek(tag, self.1.get_or_init(scc::Guard::new)).copied()
    }

    #[inline(always)]
    fn insert(&mut self, tag: &Tag, frame: FrameId) -> bool {
        self.0.0.insert_sync(*tag, frame).is_ok()
    }

    #[inline(always)]
    fn remove(&mut self, tag: &Tag, frame: FrameId) -> bool {
        self.0.0.remove_if_sync(tag, |mapped| *mapped == frame)
    }
}
