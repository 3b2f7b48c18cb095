//! Loom models of validation: the shipped [`Horizon`] and [`Fact`], over stand-ins for the buckets
//! and the log.

use std::sync::Arc;

use loom::sync::Mutex;
use loom::sync::atomic::{AtomicU64, Ordering};
use loom::thread;
use pagecache::Lsn;

use super::horizon::{Horizon, Next};
use crate::error::{Error, Result};
use crate::write::Fact;

const BUCKETS: usize = 3;

/// It has one key.
#[derive(Clone, Copy, Default)]
struct Bucket {
    values: u64,
    position: Lsn,
}

#[derive(Default)]
struct Index {
    buckets: [Mutex<Bucket>; BUCKETS],
    log_end: AtomicU64,
}

impl Index {
    /// As in the store, a record counts from before its pages have changed.
    fn settled_position(&self) -> Lsn {
        Lsn::new(self.log_end.load(Ordering::Acquire))
    }

    fn read(&self, at: usize) -> Bucket {
        *self.buckets[at].lock().unwrap()
    }

    fn snapshot(&self) -> [Bucket; BUCKETS] {
        self.buckets.each_ref().map(|bucket| bucket.lock().unwrap()).map(|latched| *latched)
    }

    /// Latches the buckets of both in order, checks the facts, and logs one record.
    fn commit(&self, facts: &[(usize, Fact)], writes: &[(usize, u64)]) -> Result<()> {
        let is_used = |at| facts.iter().any(|it| it.0 == at) || writes.iter().any(|it| it.0 == at);
        let mut latched: [_; BUCKETS] =
            std::array::from_fn(|at| is_used(at).then(|| self.buckets[at].lock().unwrap()));
        check(facts, |at| **latched[at].as_ref().unwrap())?;
        let position = Lsn::new(self.log_end.fetch_add(1, Ordering::AcqRel) + 1);
        for &(at, values) in writes {
            **latched[at].as_mut().unwrap() = Bucket { values, position };
        }
        Ok(())
    }
}

/// Returns the newest position that it met.
fn check(facts: &[(usize, Fact)], read: impl Fn(usize) -> Bucket) -> Result<Lsn> {
    facts.iter().try_fold(Lsn::default(), |newest, &(at, fact)| {
        let Bucket { values, position } = read(at);
        if fact.holds(values) { Ok(newest.max(position)) } else { Err(Error::Conflict) }
    })
}

struct Txn<'a> {
    index: &'a Index,
    horizon: Horizon,
    snapshot: Option<[Bucket; BUCKETS]>,
    facts: Vec<(usize, Fact)>,
}

impl<'a> Txn<'a> {
    fn begin(index: &'a Index) -> Self {
        let horizon = Horizon::at(index.settled_position());
        Self { index, horizon, snapshot: None, facts: Vec::new() }
    }

    fn count(&mut self, at: usize) -> Result<u64> {
        loop {
            let bucket = self.snapshot.map_or_else(|| self.index.read(at), |past| past[at]);
            if self.snapshot.is_some() || self.horizon.admits(bucket.position) {
                self.facts.push((at, Fact { count: bucket.values, ..Fact::ABSENT }));
                return Ok(bucket.values);
            }
            let recheck = || check(&self.facts, |at| self.index.read(at));
            if self.horizon.advance(self.index.settled_position(), recheck)? == Next::TakeSnapshot {
                let past = self.snapshot.insert(self.index.snapshot());
                check(&self.facts, |at| past[at])?;
            }
        }
    }
}

/// Each commit sets two buckets. `states` has all that the index goes through.
fn read_beside(commits: &'static [[(usize, u64); 2]], states: &'static [[u64; BUCKETS]]) {
    loom::model(move || {
        let index = Arc::new(Index::default());
        let writer = thread::spawn({
            let index = Arc::clone(&index);
            move || commits.iter().for_each(|writes| index.commit(&[], writes).unwrap())
        });
        let mut txn = Txn::begin(&index);
        // What it has seen before a conflict counts too.
        let seen: Vec<_> = (0..BUCKETS).map_while(|at| txn.count(at).ok()).collect();
        assert!(states.iter().any(|state| state.starts_with(&seen)), "it saw {seen:?}");
        writer.join().unwrap();
    });
}

#[test]
fn a_reader_sees_both_buckets_of_a_commit_or_neither() {
    read_beside(&[[(0, 1), (2, 1)]], &[[0, 0, 0], [1, 0, 1]]);
}

/// A recheck could find the first fact true before the second commit, and the second after it.
#[test]
fn facts_that_were_true_at_different_times_do_not_move_the_horizon() {
    read_beside(&[[(1, 1), (2, 1)], [(0, 1), (1, 0)]], &[[0, 0, 0], [0, 1, 1], [1, 0, 1]]);
}

#[test]
fn of_two_skewed_writes_exactly_one_gets_through() {
    fn insert_if_both_are_empty(index: &Index, own: usize) -> bool {
        let mut txn = Txn::begin(index);
        (0..2).all(|at| matches!(txn.count(at), Ok(0)))
            && index.commit(&txn.facts, &[(own, 1)]).is_ok()
    }
    loom::model(|| {
        let index = Arc::new(Index::default());
        let other = thread::spawn({
            let index = Arc::clone(&index);
            move || insert_if_both_are_empty(&index, 1)
        });
        assert_ne!(insert_if_both_are_empty(&index, 0), other.join().unwrap());
    });
}
