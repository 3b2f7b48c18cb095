//! Which version of a page each snapshot of a file sees.
//!
//! Snapshots are numbered in the order in which they are taken. A version carries the last number
//! that had been given out when it was replaced, and a snapshot sees the first that is not older
//! than itself. So one version serves all snapshots between two changes of its page.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Bound::{Excluded, Unbounded};

use pagecache::{Lsn, PageNo};

use crate::sync::RwLock;
use crate::sync::atomic::{AtomicU64, Ordering};

/// The number of a snapshot among those of its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(u64);

/// What a snapshot needs of a page that is about to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Nothing,
    /// The page was free, and must only not show what comes to it now.
    Blank,
    Bytes,
}

/// The snapshots of one file, each with an `S`, and the versions `V` that they see.
pub struct History<S, V> {
    /// One past the position of the newest snapshot. Relaxed: it rises behind the closed gate, and
    /// a value that is too high only costs a look at `state`.
    watched_below: AtomicU64,
    state: RwLock<State<S, V>>,
}

type Key = (PageNo, Generation);

struct State<S, V> {
    last: Generation,
    watchers: BTreeMap<Generation, Watcher<S>>,
    versions: BTreeMap<Key, V>,
}

struct Watcher<S> {
    position: Lsn,
    shape: S,
    /// The versions that no newer snapshot sees.
    owned: Vec<Key>,
}

impl<S, V: Clone> History<S, V> {
    pub fn new() -> Self {
        let (last, watchers, versions) = Default::default();
        let state = RwLock::new(State { last, watchers, versions });
        Self { watched_below: AtomicU64::new(0), state }
    }

    /// Adds a snapshot at `position`, the end of the log. No commit may be running.
    pub fn watch(&self, position: Lsn, shape: S) -> Generation {
        let mut state = self.state.write();
        let generation = Generation(state.last.0 + 1);
        state.last = generation;
        state.watchers.insert(generation, Watcher { position, shape, owned: Vec::new() });
        self.watched_below.store(position.get() + 1, Ordering::Relaxed);
        generation
    }

    /// Ends a snapshot, and drops the versions that only it saw.
    pub fn unwatch(&self, generation: Generation) {
        let mut state = self.state.write();
        let gone = state.watchers.remove(&generation).expect("a snapshot ends once");
        let newest = state.watchers.last_key_value().map(|(_, it)| it.position.get() + 1);
        self.watched_below.store(newest.unwrap_or(0), Ordering::Relaxed);
        let unseen = match newest {
            None => mem::take(&mut state.versions),
            Some(_) => state.pass_on(gone.owned, generation),
        };
        // Freeing them takes long, and commits wait for the lock.
        drop(state);
        drop(unseen);
    }

    /// `false` if a page with this stamp has changed since the newest snapshot, and so has been kept.
    #[inline]
    pub fn may_need(&self, stamp: Lsn) -> bool {
        stamp.get() < self.watched_below.load(Ordering::Relaxed)
    }

    /// The most that any snapshot needs which sees `page` as it is now.
    pub fn need(&self, page: PageNo, of: impl Fn(&S) -> Need) -> Need {
        let (state, mut most) = (self.state.read(), Need::Nothing);
        for watcher in state.seeing_present(page) {
            most = most.max(of(&watcher.shape));
            if most == Need::Bytes {
                break;
            }
        }
        most
    }

    /// The most that `of` gives for any snapshot.
    pub fn max_of<T: Ord>(&self, of: impl Fn(&S) -> T) -> Option<T> {
        self.state.read().watchers.values().map(|watcher| of(&watcher.shape)).max()
    }

    /// Keeps what `page` is now. It must not change before this returns.
    pub fn keep(&self, page: PageNo, version: V) {
        let state = &mut *self.state.write();
        if state.seeing_present(page).next().is_some() {
            let key = (page, state.last);
            state.versions.insert(key, version);
            state.watchers.values_mut().next_back().expect("one sees it").owned.push(key);
        }
    }

    /// What the snapshot sees of `page`, unless that is the page itself.
    pub fn find(&self, page: PageNo, generation: Generation) -> Option<V> {
        self.state.read().seen_by(page, generation).map(|(_, version)| version.clone())
    }

    /// The first page from `first` on that has changed since the snapshot, as the snapshot sees it.
    pub fn next_changed(&self, first: PageNo, generation: Generation) -> Option<(PageNo, V)> {
        let state = self.state.read();
        let mut versions = state.versions.range((first, generation)..);
        versions.find(|(key, _)| key.1 >= generation).map(|(key, it)| (key.0, it.clone()))
    }
}

impl<S, V> State<S, V> {
    fn seen_by(&self, page: PageNo, generation: Generation) -> Option<(&Key, &V)> {
        self.versions.range((page, generation)..).next().filter(|(key, _)| key.0 == page)
    }

    /// The snapshots that were taken since `page` last changed.
    fn seeing_present(&self, page: PageNo) -> impl Iterator<Item = &Watcher<S>> {
        let last = self.versions.range(..=(page, self.last)).next_back();
        let after = last.filter(|(key, _)| key.0 == page).map(|(key, _)| key.1).unwrap_or_default();
        self.watchers.range((Excluded(after), Unbounded)).map(|(_, watcher)| watcher)
    }

    /// Gives the next older snapshot those of `keys` that it sees, and takes out the others.
    fn pass_on(&mut self, keys: Vec<Key>, from: Generation) -> BTreeMap<Key, V> {
        let older = self.watchers.range(..from).next_back().map(|(&generation, _)| generation);
        let is_seen = |key: &Key| {
            older.and_then(|older| self.seen_by(key.0, older)).is_some_and(|seen| seen.0 == key)
        };
        let (seen, unseen): (Vec<_>, Vec<_>) = keys.into_iter().partition(is_seen);
        if let Some(older) = older.and_then(|older| self.watchers.get_mut(&older)) {
            older.owned.extend(seen);
        }
        unseen.iter().filter_map(|key| self.versions.remove_entry(key)).collect()
    }
}
