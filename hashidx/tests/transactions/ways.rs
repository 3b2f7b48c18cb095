//! Each way to write more than one log record holds.

use std::ops::Range;

use hashidx::{Batch, Error, OnExisting};

use crate::support::{FAT, Model, key, value};
use crate::world::{Stage, World};

/// Expands functions of a [`Way`] into a test for each.
macro_rules! in_every_way {
    ($($test:ident),+ $(,)?) => {
        in_every_way!(@way transaction, Transaction, $($test)+);
        in_every_way!(@way long_transaction, LongTransaction, $($test)+);
        in_every_way!(@way batch, Batch, $($test)+);
        in_every_way!(@way bulk_load, BulkLoad, $($test)+);
        in_every_way!(@way together, Together, $($test)+);
        in_every_way!(@way within, Within, $($test)+);
    };
    (@way $module:ident, $way:ident, $($test:ident)+) => {
        mod $module {
            $(#[test]
            fn $test() {
                crate::support::within_time(|| super::$test(crate::ways::Way::$way));
            })+
        }
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// It becomes a long change at its commit.
    Transaction,
    /// It becomes one halfway, and takes in its second index after that.
    LongTransaction,
    Batch,
    BulkLoad,
    Together,
    Within,
}

/// Rows to put, or to insert as unique.
#[derive(Clone, Debug)]
pub struct Rows {
    pub numbers: Range<u64>,
    /// It changes each value, and its length.
    pub version: u64,
    pub are_unique: bool,
}

impl Rows {
    pub fn new(numbers: Range<u64>, version: u64) -> Self {
        Self { numbers, version, are_unique: false }
    }

    fn iter(&self) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        self.numbers.clone().map(|number| {
            let bytes = match (number + self.version) % 100 {
                7 => 17_000,
                turn if turn % 5 == 0 => 400,
                _ => FAT,
            };
            (key(number), value(number + (self.version << 32), bytes))
        })
    }

    fn batch(&self) -> Batch {
        let (mut batch, add) =
            (Batch::new(), if self.are_unique { Batch::insert_unique } else { Batch::put });
        self.iter().for_each(|(key, value)| _ = add(&mut batch, &key, &value));
        batch
    }
}

impl Way {
    /// How many of the indexes get the rows.
    pub fn indexes(self) -> usize {
        if matches!(self, Self::Transaction | Self::Batch | Self::BulkLoad) { 1 } else { 2 }
    }

    pub fn predict(self, rows: &Rows, before: &[Model; 2]) -> [Model; 2] {
        let mut after = before.clone();
        for model in &mut after[..self.indexes()] {
            model.0.extend(rows.iter().map(|(key, value)| (key, vec![value])));
        }
        after
    }

    pub fn write(self, world: &World, rows: &Rows) -> Result<(), Error> {
        let [first, second] = &world.indexes;
        assert!(rows.numbers.clone().count() > first.batch_max());
        match self {
            Self::Transaction | Self::LongTransaction => {
                let txn = first.begin();
                for index in &world.indexes[..self.indexes()] {
                    let index = txn.on(index)?;
                    for (at, (key, value)) in rows.iter().enumerate() {
                        if self == Self::LongTransaction && at == 100 && !world.is_in_long_change()
                        {
                            world.enter(&txn, Stage::Long)?;
                        }
                        match rows.are_unique {
                            true => index.insert_unique(&key, &value)?,
                            false => index.put(&key, &value)?,
                        }
                    }
                }
                txn.commit().map(drop)
            }
            Self::Batch => first.commit(&rows.batch()).map(drop),
            Self::BulkLoad => {
                let rule = if rows.are_unique { OnExisting::Refuse } else { OnExisting::Replace };
                let mut load = first.bulk_load(0).on_existing(rule);
                rows.iter().try_for_each(|(key, value)| load.push(&key, &value))?;
                load.finish().map(drop)
            }
            Self::Together => {
                let (change, batch) = (world.store.change(), rows.batch());
                hashidx::commit_together(change, &[(first, &batch), (second, &batch)], |_| {})
                    .map(drop)
            }
            Self::Within => {
                let (long, batch) = (world.store.long_change()?, rows.batch());
                first.within(&long)?.commit(&batch)?;
                second.within(&long)?.commit(&batch)?;
                Ok(long.commit().map(drop)?)
            }
        }
    }
}

/// Gives both indexes `count` rows, and the last of those a tree.
pub fn prefill(world: &World, count: u64) -> [Model; 2] {
    let tree = (0..60).map(|at| (key(count - 1), value(at, FAT)));
    let entries: Vec<_> = Rows::new(0..count, 0).iter().chain(tree).collect();
    world.indexes.each_ref().map(|index| {
        entries.iter().for_each(|(key, value)| _ = index.insert(key, value).unwrap());
        assert!(index.stats().unwrap().list_pages > 0);
        entries.iter().cloned().collect()
    })
}
