//! The anomalies that weaker isolation levels allow, by the names that Adya and Hermitage use.

use hashidx::{Batch, Error, HashIndex, Transaction, TransactionIndex};

use crate::support::{Setup, number, value};
use crate::world::{Stage, World, unless_conflict};

/// The two items of a schedule.
const X: usize = 0;
const Y: usize = 1;
const KEYS: [&[u8]; 2] = [b"x", b"y"];

#[derive(Clone, Copy, Debug)]
enum Read {
    Get,
    Values,
    Scan,
}

#[derive(Clone, Copy, Debug)]
struct Variant {
    stage: Stage,
    read: Read,
    /// What both items are at the start.
    old: Option<u64>,
    value_bytes: usize,
    has_two_indexes: bool,
    /// Whether the other party makes plain calls, and no transaction.
    is_other_plain: bool,
}

struct Case<'w> {
    world: &'w World,
    variant: Variant,
}

fn check(schedule: impl Fn(&Case<'_>, Option<u64>)) {
    let world = World::new(Setup::tuned());
    for stage in Stage::SHARING {
        for read in [Read::Get, Read::Values, Read::Scan] {
            for bits in 0..16 {
                let variant = Variant {
                    stage,
                    read,
                    old: (bits & 1 == 0).then_some(1),
                    value_bytes: if bits & 2 == 0 { 8 } else { 300 },
                    has_two_indexes: bits & 4 != 0,
                    is_other_plain: bits & 8 != 0,
                };
                println!("{variant:?}");
                let case = Case { world: &world, variant };
                world.indexes.iter().for_each(|index| _ = index.retain(|_, _| false).unwrap());
                variant.old.inspect(|&old| case.other_writes(&[(X, old), (Y, old)]));
                schedule(&case, variant.old);
            }
        }
    }
}

fn only(mut values: impl Iterator<Item = Vec<u8>>) -> Option<u64> {
    let first = values.next();
    assert_eq!(values.next(), None);
    first.map(|value| number(&value))
}

fn only_of(scan: hashidx::Scan, item: usize) -> Option<u64> {
    only(scan.map(Result::unwrap).filter(|(key, _)| key == KEYS[item]).map(|(_, value)| value))
}

impl Case<'_> {
    fn index(&self, item: usize) -> &HashIndex {
        &self.world.indexes[if self.variant.has_two_indexes { item } else { 0 }]
    }

    fn value(&self, number: u64) -> Vec<u8> {
        value(number, self.variant.value_bytes)
    }

    fn begin(&self) -> Transaction<'static> {
        self.world.begin(self.variant.stage)
    }

    fn try_read(&self, txn: &Transaction<'_>, item: usize) -> Result<Option<u64>, Error> {
        let index = txn.on(self.index(item))?;
        Ok(match self.variant.read {
            Read::Get => index.get_with(KEYS[item], number)?,
            Read::Values => only(index.values(KEYS[item])?.map(Result::unwrap)),
            Read::Scan => only_of(index.scan()?, item),
        })
    }

    fn read(&self, txn: &Transaction<'_>, item: usize) -> Option<u64> {
        self.try_read(txn, item).unwrap()
    }

    #[track_caller]
    fn assert_reads_or_fails(&self, txn: &Transaction<'_>, item: usize, expected: Option<u64>) {
        if let Some(found) = unless_conflict(self.try_read(txn, item)) {
            assert_eq!(found, expected);
        }
    }

    fn write(&self, txn: &Transaction<'_>, item: usize, number: u64) {
        txn.on(self.index(item)).unwrap().put(KEYS[item], &self.value(number)).unwrap();
    }

    fn other_reads(&self) -> [Option<u64>; 2] {
        if !self.variant.is_other_plain {
            let txn = self.begin();
            return [X, Y].map(|item| self.read(&txn, item));
        }
        [X, Y].map(|item| match self.variant.read {
            Read::Get => self.index(item).get_with(KEYS[item], number).unwrap(),
            Read::Values => only(self.index(item).values(KEYS[item]).unwrap().map(Result::unwrap)),
            Read::Scan => only_of(self.index(item).scan(), item),
        })
    }

    /// In one commit.
    fn other_writes(&self, writes: &[(usize, u64)]) {
        if !self.variant.is_other_plain {
            let txn = self.begin();
            writes.iter().for_each(|&(item, number)| self.write(&txn, item, number));
            return assert!(commits(txn));
        }
        let mut batches = [Batch::new(), Batch::new()];
        for &(item, number) in writes {
            let at = if self.variant.has_two_indexes { item } else { 0 };
            batches[at].put(KEYS[item], &self.value(number));
        }
        let [first, second] = &self.world.indexes;
        let committed = match *writes {
            [(item, number)] => self.index(item).put(KEYS[item], &self.value(number)),
            _ if batches[1].is_empty() => first.commit(&batches[0]),
            _ => {
                let parts = [(first, &batches[0]), (second, &batches[1])];
                hashidx::commit_together(self.world.store.change(), &parts, |_| {})
            }
        };
        committed.unwrap();
    }

    /// Gives `item` one more value, unread.
    fn other_inserts(&self, item: usize, number: u64) {
        let (index, value) = (self.index(item), self.value(number));
        match self.variant.is_other_plain {
            true => drop(index.insert(KEYS[item], &value).unwrap()),
            false => index.transact(|txn| txn.insert(KEYS[item], &value)).unwrap(),
        }
    }

    /// Each way to ask whether `item` has the value `number`, as one that changes if it gets it.
    fn predicates(&self, number: u64) -> [Predicate; 5] {
        let [a, b, c] = [0; 3].map(|_| self.value(number));
        [
            Box::new(move |index, key| Ok(index.contains_value(key, &a)?.into())),
            Box::new(move |index, key| {
                Ok(index.values(key)?.filter(|it| *it.as_ref().unwrap() == b).count() as u64)
            }),
            Box::new(move |index, _| {
                Ok(index.scan()?.filter(|it| it.as_ref().unwrap().1 == c).count() as u64)
            }),
            Box::new(|index, key| index.count(key)),
            Box::new(|index, _| index.len()),
        ]
    }

    fn ask(&self, txn: &Transaction<'_>, item: usize, predicate: &Predicate) -> Option<u64> {
        let answer = txn.on(self.index(item)).and_then(|index| predicate(index, KEYS[item]));
        unless_conflict(answer)
    }
}

type Predicate = Box<dyn Fn(TransactionIndex<'_, '_>, &[u8]) -> Result<u64, Error>>;

fn commits(txn: Transaction<'_>) -> bool {
    unless_conflict(txn.commit()).is_some()
}

#[test]
fn g0_the_writes_of_two_commits_never_mix() {
    check(|case, _| {
        let (first, second) = (case.begin(), case.begin());
        case.write(&first, X, 2);
        case.write(&second, X, 3);
        case.write(&second, Y, 3);
        case.other_writes(&[(X, 4), (Y, 4)]);
        case.write(&first, Y, 2);
        assert_eq!(case.other_reads(), [Some(4); 2]);
        assert!(commits(second));
        assert_eq!(case.other_reads(), [Some(3); 2]);
        assert!(commits(first));
        assert_eq!(case.other_reads(), [Some(2); 2]);
    });
}

#[test]
fn g1a_nobody_reads_what_is_rolled_back() {
    check(|case, old| {
        let (dropped, loser, reader) = (case.begin(), case.begin(), case.begin());
        case.write(&dropped, X, 2);
        assert_eq!((case.read(&reader, X), case.other_reads()), (old, [old; 2]));
        drop(dropped);
        assert_eq!((case.read(&reader, X), case.other_reads()), (old, [old; 2]));
        assert!(commits(reader));

        case.read(&loser, Y);
        case.write(&loser, X, 3);
        case.other_writes(&[(Y, 4)]);
        assert!(!commits(loser));
        assert_eq!(case.other_reads(), [old, Some(4)]);
    });
}

#[test]
fn g1b_nobody_reads_a_value_that_its_writer_goes_on_to_replace() {
    check(|case, old| {
        let (writer, reader) = (case.begin(), case.begin());
        case.write(&writer, X, 2);
        assert_eq!((case.read(&reader, X), case.other_reads()), (old, [old; 2]));
        case.write(&writer, X, 3);
        assert!(commits(writer));
        case.assert_reads_or_fails(&reader, X, old);
        assert_eq!(case.other_reads(), [Some(3), old]);
    });
}

#[test]
fn g1c_two_commits_never_read_from_each_other() {
    check(|case, old| {
        let (first, second) = (case.begin(), case.begin());
        case.write(&first, X, 2);
        case.write(&second, Y, 3);
        assert_eq!([case.read(&first, Y), case.read(&second, X)], [old; 2]);
        assert_eq!(case.other_reads(), [old; 2]);
        assert!(commits(first) && !commits(second));
        assert_eq!(case.other_reads(), [Some(2), old]);
    });
}

#[test]
fn otv_a_commit_that_was_seen_does_not_vanish() {
    check(|case, _| {
        case.other_writes(&[(X, 2), (Y, 2)]);
        let reader = case.begin();
        assert_eq!(case.read(&reader, X), Some(2));
        case.other_writes(&[(X, 3), (Y, 3)]);
        case.assert_reads_or_fails(&reader, Y, Some(2));
        case.assert_reads_or_fails(&reader, X, Some(2));
    });
}

#[test]
fn pmp_a_predicate_keeps_its_answer() {
    check(|case, _| {
        for (at, phantom) in (0..5).zip(10..) {
            let (predicate, txn) = (&case.predicates(phantom)[at], case.begin());
            let before = case.ask(&txn, Y, predicate).unwrap();
            case.other_inserts(Y, phantom);
            assert_eq!(case.ask(&txn, Y, predicate).unwrap_or(before), before);
        }
    });
}

#[test]
fn pmp_a_removal_by_predicate_misses_no_entry() {
    check(|case, _| {
        case.other_writes(&[(X, 2), (Y, 3)]);
        let txn = case.begin();
        for item in [X, Y] {
            if case.read(&txn, item) == Some(3) {
                txn.on(case.index(item)).unwrap().remove(KEYS[item]).unwrap();
            }
        }
        case.other_writes(&[(X, 3), (Y, 4)]);
        assert!(!commits(txn));
        assert_eq!(case.other_reads(), [Some(3), Some(4)]);
    });
}

#[test]
fn p4_no_update_is_lost() {
    check(|case, old| {
        let (first, second) = (case.begin(), case.begin());
        assert_eq!([case.read(&first, X), case.read(&second, X)], [old; 2]);
        case.write(&first, X, 2);
        case.write(&second, X, 2);
        assert!(commits(first) && !commits(second));

        let txn = case.begin();
        assert_eq!(case.read(&txn, Y), old);
        case.other_writes(&[(Y, 3)]);
        case.write(&txn, Y, 4);
        assert!(!commits(txn));
        assert_eq!(case.other_reads(), [Some(2), Some(3)]);
    });
}

#[test]
fn g_single_no_read_is_skewed() {
    check(|case, old| {
        let (reader, remover) = (case.begin(), case.begin());
        assert_eq!([case.read(&reader, X), case.read(&remover, X)], [old; 2]);
        case.other_writes(&[(X, 2), (Y, 2)]);
        case.assert_reads_or_fails(&reader, Y, old);

        // A write that answers is a read too.
        let index = remover.on(case.index(Y)).unwrap();
        assert_ne!(unless_conflict(index.remove_value(KEYS[Y], &case.value(2))), Some(true));
        unless_conflict(index.remove(KEYS[Y]));
        assert!(!commits(remover));
        assert_eq!(case.other_reads(), [Some(2); 2]);
    });
}

#[test]
fn g2_item_no_write_is_skewed() {
    check(|case, old| {
        let (first, second) = (case.begin(), case.begin());
        for txn in [&first, &second] {
            assert_eq!([case.read(txn, X), case.read(txn, Y)], [old; 2]);
        }
        case.write(&first, X, 2);
        case.write(&second, Y, 2);
        assert!(commits(first) && !commits(second));

        let txn = case.begin();
        assert_eq!(case.read(&txn, Y), old);
        case.write(&txn, X, 3);
        case.other_writes(&[(Y, 4)]);
        assert_eq!(case.other_reads(), [Some(2), Some(4)]);
        assert!(!commits(txn));
    });
}

#[test]
fn g2_no_write_is_skewed_by_a_phantom() {
    check(|case, _| {
        let insert = |txn: &Transaction<'_>, item: usize, number| {
            txn.on(case.index(item)).unwrap().insert(KEYS[item], &case.value(number)).unwrap();
        };
        for (at, phantom) in (0..5).zip(10..) {
            let (predicate, first, second) =
                (&case.predicates(phantom)[at], case.begin(), case.begin());
            case.ask(&first, Y, predicate).unwrap();
            case.ask(&second, X, predicate).unwrap();
            insert(&first, X, phantom);
            insert(&second, Y, phantom);
            assert!(commits(first) && !commits(second));

            let txn = case.begin();
            case.ask(&txn, Y, predicate).unwrap();
            insert(&txn, X, phantom);
            case.other_inserts(Y, phantom);
            assert!(!commits(txn));
            assert_eq!(
                case.index(X).count(KEYS[X]).unwrap(),
                case.index(Y).count(KEYS[Y]).unwrap()
            );
        }
    });
}

#[test]
fn g2_no_cycle_closes_through_a_mere_reader() {
    check(|case, old| {
        let txn = case.begin();
        assert_eq!([case.read(&txn, X), case.read(&txn, Y)], [old; 2]);
        case.other_writes(&[(Y, 2)]);
        // This reader comes after that commit, and before the transaction's.
        assert_eq!(case.other_reads(), [old, Some(2)]);
        case.write(&txn, X, 3);
        assert!(!commits(txn));
    });
}
