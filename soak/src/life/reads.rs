//! A worker's reads. It checks its own entries at once, and tells the model of the others'.

use std::collections::BTreeSet;
use std::io::{self, Read as _};

use anyhow::{Context, Result, ensure};
use hashidx::ValueReader;
use wal::Durability;

use super::stores::Life;
use crate::database::{scan, values};
use crate::errors::Cause;
use crate::model::{Answer, Bank, Entry, Event, Extent, Key, Outlasts, WriterId};
use crate::plan::Sabotage;

#[derive(Clone, Copy, Debug)]
pub enum Read {
    Get(Key),
    /// Like `Get`, through a reader.
    Stream(Key),
    Values(Key),
    Scan {
        index: usize,
    },
}

impl Read {
    /// Reads for a writer that owns the entries `held`.
    pub(super) fn run(
        self,
        life: &Life<'_>,
        reader: WriterId,
        held: &BTreeSet<Entry>,
        durability: Durability,
    ) -> Result<()> {
        let is_early = life.plan.id.sabotage == Some(Sabotage::EarlyReads);
        let after = life.primary.store().position().into();
        let answer = self.answer(life, if is_early { Durability::Buffered } else { durability });
        let (extent, mut entries) = answer.map_err(|error| life.allow_no_shortage(error))?;
        entries.sort_unstable();

        expect_own(reader, held, extent, &entries).with_context(|| format!("{self:?}"))?;
        if let Extent::Index(number) = extent {
            Bank::verify_sums(&entries, |key| key.index() == number).context("a scan")?;
        }
        let Some(outlasts) = Outlasts::of(durability) else { return Ok(()) };
        life.world.tell(Event::Read(Answer { reader, outlasts, after, extent, entries }));
        Ok(())
    }

    fn answer(self, life: &Life<'_>, durability: Durability) -> Result<(Extent, Vec<Entry>)> {
        let index = |number: usize| life.primary.indexes[number].with_durability(durability);
        Ok(match self {
            Self::Get(key) => match index(key.index()).get(&key.bytes())? {
                Some(value) => (Extent::Nothing, vec![Entry::parse(&key.bytes(), &value)?]),
                None => (Extent::Key(key), Vec::new()),
            },
            Self::Stream(key) => match index(key.index()).reader(&key.bytes())? {
                Some(reader) => (Extent::Nothing, Vec::from_iter(read_unless_gone(key, reader)?)),
                None => (Extent::Key(key), Vec::new()),
            },
            Self::Values(key) => (Extent::Key(key), values(&index(key.index()), key)?),
            Self::Scan { index: number } => (Extent::Index(number), scan(index(number).scan())?),
        })
    }
}

/// Whatever the others do meanwhile, a read shows each of the entries `held` by its reader once.
pub fn expect_own(
    reader: WriterId,
    held: &BTreeSet<Entry>,
    extent: Extent,
    found: &[Entry],
) -> Result<()> {
    let mut own = Vec::from_iter(found.iter().filter(|entry| entry.belongs_to(reader)));
    own.sort_unstable();
    let is_due = |entry: &&Entry| extent.covers(**entry) || own.binary_search(entry).is_ok();
    let expected = Vec::from_iter(held.iter().filter(is_due));
    ensure!(own == expected, "a read of {extent:?} found {own:?}, not {expected:?}");
    Ok(())
}

/// Another writer may remove the value meanwhile.
fn read_unless_gone(key: Key, mut reader: ValueReader) -> Result<Option<Entry>> {
    let mut value = Vec::new();
    match reader.read_to_end(&mut value).map_err(io::Error::downcast::<hashidx::Error>) {
        Ok(_) => Entry::parse(&key.bytes(), &value).map(Some),
        Err(Ok(hashidx::Error::Interrupted)) => Ok(None),
        Err(error) => Err(error?.into()),
    }
}

impl Life<'_> {
    /// For the error of a call that only reads, which no lack of space or descriptors may stop.
    pub(super) fn allow_no_shortage(&self, error: anyhow::Error) -> anyhow::Error {
        match Cause::of(&error) {
            Cause::Shortage(_) if !self.world.has_failed() => {
                anyhow::anyhow!("a shortage stopped a read: {error:#}")
            }
            _ => error,
        }
    }
}
