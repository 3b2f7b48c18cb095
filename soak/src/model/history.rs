//! The calls of a round, from which follows what a store must hold at any position of its log.
//!
//! Writers own their entries, so the calls of different writers commute, and each writer has at
//! most one call whose fate a position leaves open.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::{Contents, Effect, Entry, Key, Position, WriterId};

#[derive(Clone, Debug)]
struct Call {
    effect: Effect,
    /// A log that ends here has nothing of it.
    absent_at: Position,
    /// A log that ends here has all of it. `None` if the call never returned.
    whole_at: Option<Position>,
}

impl Call {
    fn is_whole_at(&self, position: Position) -> bool {
        self.whole_at.is_some_and(|whole_at| whole_at <= position)
    }

    /// The part of its effect that shows in `found`.
    fn part_in(&self, found: &[Entry]) -> Effect {
        let is_found = |entry: &Entry| found.binary_search(entry).is_ok();
        Effect {
            added: self.effect.added.iter().copied().filter(is_found).collect(),
            removed: self.effect.removed.iter().copied().filter(|it| !is_found(it)).collect(),
            is_gradual: self.effect.is_gradual,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct History(BTreeMap<WriterId, Vec<Call>>);

impl History {
    pub fn begin(&mut self, writer: WriterId, effect: Effect, after: Position) {
        self.0.entry(writer).or_default().push(Call { effect, absent_at: after, whole_at: None });
    }

    pub fn end(&mut self, writer: WriterId, position: Position) {
        let call = self.calls_of(writer).last_mut().expect("a call ends after it began");
        call.whole_at = Some(position);
        if !call.effect.is_gradual {
            call.absent_at = Position(position.0.saturating_sub(1));
        }
    }

    pub fn cancel(&mut self, writer: WriterId) {
        self.calls_of(writer).pop();
    }

    fn calls_of(&mut self, writer: WriterId) -> &mut Vec<Call> {
        self.0.get_mut(&writer).expect("the writer has begun a call")
    }

    /// The effects of the calls that a log which ends at `position` may lack.
    pub fn effects_past(&self, position: Position) -> impl Iterator<Item = &Effect> {
        let calls = self.0.values().flatten();
        calls.filter(move |call| !call.is_whole_at(position)).map(|call| &call.effect)
    }

    /// Whether a log that ends at `position` may hold the removal of `entry`.
    pub fn may_have_removed(&self, entry: Entry, position: Position) -> bool {
        let mut calls = self.0.get(&entry.writer()).into_iter().flatten().rev();
        calls.any(|call| call.absent_at < position && call.effect.removed.contains(&entry))
    }

    /// The same calls, with only what they did to the chosen keys.
    pub fn of_keys(&self, is_chosen: impl Fn(Key) -> bool) -> Self {
        let mut history = self.clone();
        for Call { effect, .. } in history.0.values_mut().flatten() {
            effect.added.retain(|entry| is_chosen(entry.key()));
            effect.removed.retain(|entry| is_chosen(entry.key()));
        }
        history
    }

    /// Fails unless `found` is exactly what the calls up to its position made.
    pub fn verify(&self, found: &Contents) -> Result<()> {
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        let mut apply = |effect: &Effect| {
            added.extend(&effect.added);
            removed.extend(&effect.removed);
        };
        for call in self.0.values().flatten() {
            if call.is_whole_at(found.position) {
                apply(&call.effect);
            } else if call.absent_at < found.position {
                let part = call.part_in(&found.entries);
                let [done, all] = [&part, &call.effect].map(|it| it.added.len() + it.removed.len());
                ensure!(
                    part.is_gradual || done == 0 || done == all,
                    "a commit is torn: of {:?} there is only {part:?}",
                    call.effect
                );
                apply(&part);
            }
        }
        compare(&difference(added, removed), found)
    }

    /// Makes `found`, which has been verified, the truth: forgets the calls that a crash took, and
    /// keeps of an open one what it left.
    pub fn settle(&mut self, found: &Contents) {
        for calls in self.0.values_mut() {
            calls.retain(|it| it.is_whole_at(found.position) || it.absent_at < found.position);
            for call in calls.iter_mut().filter(|call| !call.is_whole_at(found.position)) {
                call.effect = call.part_in(&found.entries);
                call.whole_at = Some(found.position);
            }
        }
    }
}

/// The entries of `added` that are not in `removed`, sorted.
fn difference(mut added: Vec<Entry>, mut removed: Vec<Entry>) -> Vec<Entry> {
    added.sort_unstable();
    removed.sort_unstable();
    let mut removed = removed.into_iter().peekable();
    added.retain(|entry| removed.next_if_eq(entry).is_none());
    added
}

fn compare(expected: &[Entry], Contents { position, entries }: &Contents) -> Result<()> {
    if expected == entries {
        return Ok(());
    }
    let only_in = |these: &[Entry], those: &[Entry]| {
        these.iter().copied().find(|entry| those.binary_search(entry).is_err())
    };
    match (only_in(expected, entries), only_in(entries, expected)) {
        (Some(lost), _) => bail!("{lost:?} is missing at {position}"),
        (_, Some(extra)) => bail!("{extra:?} should not be there at {position}"),
        (None, None) => bail!("an entry is there twice at {position}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::LifeNo;

    fn entries(serials: &[u16]) -> Vec<Entry> {
        let (key, length) = (Key::shared(0), crate::model::Length::about(8));
        let entry = |&serial: &u16| Entry::new(key, WriterId(0), LifeNo(0), serial, length);
        serials.iter().map(entry).collect()
    }

    fn contents(position: u64, serials: &[u16]) -> Contents {
        Contents { position: Position(position), entries: entries(serials) }
    }

    /// Adds 1 at position 10 and 2 at 20, and then is caught replacing 1 with 3 and 4.
    fn history(is_gradual: bool) -> History {
        let mut history = History::default();
        for (writer, serial) in [(WriterId(0), 1), (WriterId(1), 2)] {
            let effect = Effect { added: entries(&[serial]), ..Effect::default() };
            history.begin(writer, effect, Position(0));
            history.end(writer, Position(u64::from(serial) * 10));
        }
        let effect = Effect { added: entries(&[3, 4]), removed: entries(&[1]), is_gradual };
        history.begin(WriterId(0), effect, Position(20));
        history
    }

    #[track_caller]
    fn assert_rejects(history: &History, found: Contents, reason: &str) {
        let error = history.verify(&found).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }

    #[test]
    fn only_a_prefix_of_whole_commits_passes() {
        let history = history(false);
        for (position, serials) in [(9, &[][..]), (19, &[1]), (30, &[1, 2]), (30, &[2, 3, 4])] {
            history.verify(&contents(position, serials)).unwrap();
        }
        assert_rejects(&history, contents(20, &[2]), "missing");
        assert_rejects(&history, contents(19, &[1, 2]), "should not be there");
        assert_rejects(&history, contents(20, &[1, 2, 3, 4]), "should not be there");
        assert_rejects(&history, contents(20, &[1, 2, 2]), "twice");
        assert_rejects(&history, contents(30, &[2, 3]), "torn");
        assert_rejects(&history, contents(30, &[1, 2, 3, 4]), "torn");
    }

    #[test]
    fn what_a_recovery_showed_of_an_open_call_must_stay() {
        let (mut history, found) = (history(true), contents(30, &[2, 3]));
        history.verify(&found).unwrap();
        history.settle(&found);
        history.verify(&contents(25, &[1, 2])).unwrap();
        assert_rejects(&history, contents(30, &[1, 2]), "missing");
        assert_rejects(&history, contents(40, &[2, 3, 4]), "should not be there");
    }
}
