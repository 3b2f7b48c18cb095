//! What readers saw of other writers' commits, which binds a store as an acknowledgement does.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use wal::Durability;

use super::{Contents, Effect, Entry, History, Key, Position, WriterId};

/// The crash that a reader's answers must outlast.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outlasts {
    Kill,
    PowerCut,
}

impl Outlasts {
    pub fn of(durability: Durability) -> Option<Self> {
        match durability {
            Durability::Sync => Some(Self::PowerCut),
            Durability::Written => Some(Self::Kill),
            Durability::Buffered => None,
        }
    }
}

/// The entries of which an answer shows all, and so also which are absent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Extent {
    Nothing,
    Key(Key),
    Index(usize),
    All,
}

impl Extent {
    pub fn covers(self, entry: Entry) -> bool {
        match self {
            Self::Nothing => false,
            Self::Key(key) => entry.key() == key,
            Self::Index(number) => entry.key().index() == number,
            Self::All => true,
        }
    }
}

/// What one read returned.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    pub reader: WriterId,
    pub outlasts: Outlasts,
    /// The end of the log before the read.
    pub after: Position,
    pub extent: Extent,
    /// Sorted.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    entry: Entry,
    is_present: bool,
    pub outlasts: Outlasts,
}

impl Answer {
    /// What it shows of the calls past `promised`. Acknowledgements already cover the others.
    pub fn sightings(&self, history: &History, promised: Position) -> Vec<Sighting> {
        let is_shown = |entry: &Entry| self.entries.binary_search(entry).is_ok();
        // An entry that was added during the read may be absent because it came too late.
        let was_there =
            |entry: &Entry| !history.effects_past(self.after).any(|it| it.added.contains(entry));
        let is_gone = |it: &Entry| self.extent.covers(*it) && !is_shown(it) && was_there(it);
        let effects = || history.effects_past(promised);
        let present = effects().flat_map(|it| &it.added).copied().filter(is_shown);
        let absent = effects().flat_map(|it| &it.removed).copied().filter(is_gone);
        (present.map(|entry| (entry, true)).chain(absent.map(|entry| (entry, false))))
            .filter(|(entry, _)| !entry.belongs_to(self.reader))
            .map(|(entry, is_present)| Sighting { entry, is_present, outlasts: self.outlasts })
            .collect()
    }
}

impl Sighting {
    /// What the writer of `effect` knows once it is durable.
    pub fn all_of(effect: &Effect, outlasts: Outlasts) -> impl Iterator<Item = Self> {
        let seen = move |is_present| move |&entry| Self { entry, is_present, outlasts };
        effect.added.iter().map(seen(true)).chain(effect.removed.iter().map(seen(false)))
    }

    pub fn key(self) -> Key {
        self.entry.key()
    }

    /// Fails unless `found` agrees, or has a later commit that explains the difference.
    pub fn verify(self, history: &History, found: &Contents) -> Result<()> {
        let Self { entry, is_present, outlasts } = self;
        let agrees = found.entries.binary_search(&entry).is_ok() == is_present;
        ensure!(
            agrees || is_present && history.may_have_removed(entry, found.position),
            "a crash took back what a reader saw: {entry:?} was {}, which should outlast a \
             {outlasts:?}, and the log ends at {}",
            if is_present { "present" } else { "absent" },
            found.position
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::LifeNo;

    /// Whether an answer passes, if its entry is added at 10 and removed at 20.
    fn passes(after: u64, is_shown: bool, log_end: u64) -> bool {
        let (writer, key) = (WriterId(0), Key::shared(0));
        let (entry, mut history) = (
            Entry::new(key, writer, LifeNo(0), 1, crate::model::Length::about(8)),
            History::default(),
        );
        history.begin(writer, Effect { added: vec![entry], ..Effect::default() }, Position(0));
        history.end(writer, Position(10));
        history.begin(writer, Effect { removed: vec![entry], ..Effect::default() }, Position(10));
        history.end(writer, Position(20));

        let entries = |is_there: bool| Vec::from_iter(is_there.then_some(entry));
        let answer = Answer {
            reader: WriterId(1),
            outlasts: Outlasts::PowerCut,
            after: Position(after),
            extent: Extent::Key(key),
            entries: entries(is_shown),
        };
        let found =
            Contents { position: Position(log_end), entries: entries((10..20).contains(&log_end)) };
        answer.sightings(&history, Position(0)).iter().all(|it| it.verify(&history, &found).is_ok())
    }

    #[test]
    fn an_entry_that_was_seen_stays_until_it_is_removed() {
        assert_eq!([9, 10, 20].map(|log_end| passes(10, true, log_end)), [false, true, true]);
    }

    #[test]
    fn an_entry_that_was_seen_to_be_gone_stays_gone() {
        assert_eq!([19, 20].map(|log_end| passes(10, false, log_end)), [false, true]);
        assert!(passes(9, false, 19), "that read may have come before the entry");
    }
}
