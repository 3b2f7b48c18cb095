//! Each read of many entries sees one state, beside commits that keep a sum.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use fastrand::Rng;
use hashidx::{Batch, HashIndex};

use crate::support::{Setup, assert_sound, key, number, value, within_time};
use crate::world::{World, unless_conflict};

const BALANCE: u64 = 1 << 30;
const ACCOUNTS: u64 = 200;
/// The values of one key, which take more than one chunk of a stream.
const COINS: u64 = 600;
const PURSE: &[u8] = b"purse";

struct Bank {
    index: HashIndex,
    rng: Rng,
    coins: Vec<u64>,
}

/// The length changes with the amount, so entries move between bucket and records.
fn amount(amount: u64) -> Vec<u8> {
    value(amount, [8, 8, 50, 300][amount as usize % 4])
}

impl Bank {
    fn new(world: &World) -> Self {
        let (index, coins) = (world.indexes[0].clone(), Vec::from_iter(BALANCE..BALANCE + COINS));
        (0..ACCOUNTS).for_each(|at| _ = index.insert(&key(at), &amount(BALANCE)).unwrap());
        coins.iter().for_each(|&coin| _ = index.insert(PURSE, &amount(coin)).unwrap());
        Self { index, rng: Rng::with_seed(1), coins }
    }

    /// By a transaction, a batch or a long change, between two accounts or two coins.
    fn transfer(&mut self) {
        let (moved, mut batch) = (self.rng.u64(1..100), Batch::new());
        let from = self.rng.u64(..ACCOUNTS);
        let to = (from + self.rng.u64(1..ACCOUNTS)) % ACCOUNTS;
        let sides = [(from, moved.wrapping_neg()), (to, moved)];
        if self.rng.u8(..16) == 0 {
            let long = self.index.store().long_change().unwrap();
            let own = self.index.within(&long).unwrap();
            for (at, change) in sides {
                let old = own.get_with(&key(at), number).unwrap().unwrap();
                own.put(&key(at), &amount(old.wrapping_add(change))).unwrap();
                thread::yield_now();
            }
            return if self.rng.bool() { long.commit().map(drop) } else { long.roll_back() }
                .unwrap();
        }
        let way = self.rng.u8(..3);
        if way == 0 {
            let transferred = self.index.transact(|txn| {
                sides.iter().try_for_each(|&(at, change)| {
                    let old = txn.get_with(&key(at), number)?.unwrap();
                    txn.put(&key(at), &amount(old.wrapping_add(change)))
                })
            });
            return transferred.unwrap();
        }
        for (at, change) in sides {
            if way == 1 {
                let old = self.index.get_with(&key(at), number).unwrap().unwrap();
                batch.put(&key(at), &amount(old.wrapping_add(change)));
            } else {
                let coin = &mut self.coins[at as usize * 3];
                batch.remove_value(PURSE, &amount(*coin));
                *coin = coin.wrapping_add(change);
                batch.insert(PURSE, &amount(*coin));
            }
        }
        self.index.commit(&batch).unwrap();
    }
}

/// `meanwhile` runs between two entries.
type Read = fn(&HashIndex, meanwhile: &mut dyn FnMut());

fn coin_sum() -> u64 {
    (BALANCE..BALANCE + COINS).sum()
}

fn scan(index: &HashIndex, meanwhile: &mut dyn FnMut()) {
    let sum: u64 = index.scan().inspect(|_| meanwhile()).map(|it| number(&it.unwrap().1)).sum();
    assert_eq!(sum, ACCOUNTS * BALANCE + coin_sum());
}

fn values(index: &HashIndex, meanwhile: &mut dyn FnMut()) {
    let coins = index.values(PURSE).unwrap().inspect(|_| meanwhile());
    assert_eq!(coins.map(|coin| number(&coin.unwrap())).sum::<u64>(), coin_sum());
}

/// Asks for each account `TIMES` times. A large call takes a snapshot at once.
fn get_many<const TIMES: u64>(index: &HashIndex, meanwhile: &mut dyn FnMut()) {
    let (keys, mut sum) = (Vec::from_iter((0..TIMES * ACCOUNTS).map(|at| key(at % ACCOUNTS))), 0);
    let add = |_, value: &[u8]| {
        sum += number(value);
        meanwhile();
    };
    index.get_many(&keys, add).unwrap();
    assert_eq!(sum, TIMES * ACCOUNTS * BALANCE);
}

fn check_and_stats(index: &HashIndex, _: &mut dyn FnMut()) {
    assert_sound(index);
    let stats = index.stats().unwrap();
    assert_eq!(stats.entries, ACCOUNTS + COINS);
    assert_eq!(stats.chain_lengths.iter().sum::<u64>(), stats.buckets);
}

fn transaction(index: &HashIndex, meanwhile: &mut dyn FnMut()) {
    let txn = index.begin();
    let balance = |at| txn.get_with(&key(at), number).inspect(|_| meanwhile()).map(Option::unwrap);
    let sum = unless_conflict((0..ACCOUNTS).map(balance).sum::<Result<u64, _>>());
    assert!(sum.is_none_or(|sum| sum == ACCOUNTS * BALANCE), "{sum:?}");
}

const READS: [Read; 6] =
    [transaction, scan, values, get_many::<1>, get_many::<25>, check_and_stats];

#[test]
fn a_read_shows_no_commit_that_is_made_while_it_hands_out_entries() {
    let mut bank = Bank::new(&World::new(Setup::tuned().fill_percent(10)));
    let (index, mut entries) = (bank.index.clone(), 0);
    for read in READS {
        read(&index, &mut || {
            entries += 1;
            if entries % 5 == 0 {
                bank.transfer();
            }
            if entries % 700 == 0 {
                bank.index.compact().unwrap();
            }
        });
    }
}

/// Repeats `read` on a thread of its own, while `write` makes transfers.
fn race(read: Read, index: &HashIndex, mut write: impl FnMut()) {
    let writes = AtomicU64::new(0);
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut reads = 0;
            while reads < 10 || writes.load(Ordering::Relaxed) < 500 {
                read(index, &mut || {});
                reads += 1;
            }
        });
        while !reader.is_finished() {
            write();
            writes.fetch_add(1, Ordering::Relaxed);
        }
    });
}

#[test]
fn each_read_beside_transfers_sees_one_state() {
    within_time(|| {
        for (read, cache_pages) in READS.into_iter().flat_map(|read| [(read, 2048), (read, 48)]) {
            let world = World::new(Setup::tuned().fill_percent(10).cache_pages(cache_pages));
            let mut bank = Bank::new(&world);
            race(read, &world.indexes[0], || bank.transfer());
        }
    });
}

#[test]
fn so_does_each_read_on_a_standby() {
    within_time(|| {
        let world = World::new(Setup::tuned().fill_percent(10));
        let mut bank = Bank::new(&world);
        let (standby, indexes) = world.open_standby(&world.back_up());
        for read in READS {
            race(read, &indexes[0], || {
                bank.transfer();
                world.ship_to(&standby);
            });
        }
    });
}
