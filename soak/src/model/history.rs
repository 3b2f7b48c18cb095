//! The calls of a round, from which follows what a store must hold at any position of its log.
//!
//! Each entry is added once and removed at most once, so the order of the calls does not matter.
//! Each writer has at most one call whose fate a position leaves open, and the entries then tell it.

use anyhow::{Result, bail, ensure};

use super::{Contents, Effect, Entry, Key, Position, WriterId};

#[derive(Clone, Debug)]
struct Call {
    writer: WriterId,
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

    /// The part of its effect that shows in `found`. Later transfers have removed `spent`.
    fn part_in(&self, found: &[Entry], spent: &[Entry]) -> Effect {
        let is_found = |entry: &Entry| found.binary_search(entry).is_ok();
        if self.effect.is_transfer() {
            // A rival may have removed the same entries, so only what it added is evidence.
            let shows = self.effect.added.iter().any(|it| is_found(it) || spent.contains(it));
            return if shows { self.effect.clone() } else { Effect::default() };
        }
        Effect {
            added: self.effect.added.iter().copied().filter(is_found).collect(),
            removed: self.effect.removed.iter().copied().filter(|it| !is_found(it)).collect(),
            is_gradual: self.effect.is_gradual,
        }
    }
}

/// In the order in which the calls began.
#[derive(Clone, Debug, Default)]
pub struct History(Vec<Call>);

impl History {
    pub fn begin(&mut self, writer: WriterId, effect: Effect, after: Position) {
        self.0.push(Call { writer, effect, absent_at: after, whole_at: None });
    }

    /// The writer's call is one commit, at `position`.
    pub fn end(&mut self, writer: WriterId, position: Position) {
        let at = self.last_call_of(writer);
        self.0[at].absent_at = Position(position.0.saturating_sub(1));
        self.end_somewhere(writer, position);
    }

    pub fn end_somewhere(&mut self, writer: WriterId, by: Position) {
        let at = self.last_call_of(writer);
        self.0[at].whole_at = Some(by);
    }

    pub fn cancel(&mut self, writer: WriterId) {
        self.0.remove(self.last_call_of(writer));
    }

    pub fn last_effect_of(&self, writer: WriterId) -> &Effect {
        &self.0[self.last_call_of(writer)].effect
    }

    fn last_call_of(&self, writer: WriterId) -> usize {
        self.0.iter().rposition(|call| call.writer == writer).expect("the writer has begun a call")
    }

    /// The effects of the calls that a log which ends at `position` may lack.
    pub fn effects_past(&self, position: Position) -> impl Iterator<Item = &Effect> {
        let calls = self.0.iter();
        calls.filter(move |call| !call.is_whole_at(position)).map(|call| &call.effect)
    }

    /// Whether a log that ends at `position` may hold the removal of `entry`.
    pub fn may_have_removed(&self, entry: Entry, position: Position) -> bool {
        let mut calls = self.0.iter().rev();
        calls.any(|call| call.absent_at < position && call.effect.removed.contains(&entry))
    }

    /// The same calls, with only what they did to the chosen keys.
    pub fn of_keys(&self, is_chosen: impl Fn(Key) -> bool) -> Self {
        let mut history = self.clone();
        for Call { effect, .. } in &mut history.0 {
            effect.added.retain(|entry| is_chosen(entry.key()));
            effect.removed.retain(|entry| is_chosen(entry.key()));
        }
        history
    }

    /// Fails unless `found` is exactly what the calls up to its position made.
    pub fn verify(&self, found: &Contents) -> Result<()> {
        let parts = self.open_parts(found);
        for (at, part) in &parts {
            let effect = &self.0[*at].effect;
            let [done, all] = [part, effect].map(|it| it.added.len() + it.removed.len());
            ensure!(
                part.is_gradual || done == 0 || done == all,
                "a commit is torn: of {effect:?} there is only {part:?}"
            );
        }
        let whole = self.0.iter().filter(|call| call.is_whole_at(found.position));
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        for effect in whole.map(|call| &call.effect).chain(parts.iter().map(|(_, part)| part)) {
            added.extend_from_slice(&effect.added);
            removed.extend_from_slice(&effect.removed);
        }
        self.compare(&difference(added, removed)?, found)
    }

    fn compare(&self, expected: &[Entry], Contents { position, entries }: &Contents) -> Result<()> {
        if expected == entries {
            return Ok(());
        }
        let only_in = |these: &[Entry], those: &[Entry]| {
            these.iter().copied().find(|entry| those.binary_search(entry).is_err())
        };
        let (entry, fault) = match (only_in(expected, entries), only_in(entries, expected)) {
            (Some(lost), _) => (lost, "is missing"),
            (_, Some(extra)) => (extra, "should not be there"),
            (None, None) => bail!("an entry is there twice at {position}"),
        };
        let has_it = |it: &Effect| it.added.contains(&entry) || it.removed.contains(&entry);
        let calls = Vec::from_iter(self.0.iter().filter(|call| has_it(&call.effect)));
        bail!("{entry:?} {fault} at {position}, by {calls:?}")
    }

    /// The place of each call that the position of `found` leaves open, and what shows of it.
    fn open_parts(&self, found: &Contents) -> Vec<(usize, Effect)> {
        let (mut parts, mut spent) = (Vec::new(), Vec::new());
        // Backwards, as a transfer begins after those whose entries it has read.
        for (at, call) in self.0.iter().enumerate().rev() {
            let done = if call.is_whole_at(found.position) {
                &call.effect
            } else if call.absent_at < found.position {
                &parts.push_mut((at, call.part_in(&found.entries, &spent))).1
            } else {
                continue;
            };
            if done.is_transfer() {
                spent.extend(&done.removed);
            }
        }
        parts
    }

    /// A crash has cut the log at `end`. Whatever is logged past that belongs to no call so far.
    pub fn forget_past(&mut self, end: Position) {
        self.0.retain(|call| call.is_whole_at(end) || call.absent_at < end);
        for call in &mut self.0 {
            call.whole_at = call.whole_at.filter(|&whole_at| whole_at <= end);
        }
    }

    /// Makes `found`, which has been verified, the truth: forgets the calls that a crash took, and
    /// keeps of an open one what it left.
    pub fn settle(&mut self, found: &Contents) {
        for (at, part) in self.open_parts(found) {
            (self.0[at].effect, self.0[at].whole_at) = (part, Some(found.position));
        }
        self.0.retain(|call| call.is_whole_at(found.position));
    }
}

/// The entries of `added` that are not in `removed`, sorted.
fn difference(mut added: Vec<Entry>, mut removed: Vec<Entry>) -> Result<Vec<Entry>> {
    added.sort_unstable();
    removed.sort_unstable();
    if let Some([entry, _]) = removed.windows(2).find(|pair| pair[0] == pair[1]) {
        bail!("transfers are not serializable: two have replaced {entry:?}");
    }
    let mut removed = removed.into_iter().peekable();
    added.retain(|entry| removed.next_if_eq(entry).is_none());
    ensure!(removed.peek().is_none(), "a call removed {:?}, which no commit added", removed.peek());
    Ok(added)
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
    fn an_open_transfer_is_known_by_what_it_added() {
        let length = crate::model::Length::about(8);
        let version = |serial| Entry::new(Key::account(0), WriterId(0), LifeNo(0), serial, length);
        let found = |serial| Contents { position: Position(30), entries: vec![version(serial)] };
        let mut history = History::default();
        let effect = Effect { added: vec![version(0)], ..Effect::default() };
        history.begin(WriterId(0), effect, Position(0));
        history.end(WriterId(0), Position(10));
        // Two rivals replace version 0, and a third builds on the first.
        for (writer, old, new) in [(1, 0, 1), (2, 0, 2), (3, 1, 3)] {
            let (added, removed) = (vec![version(new)], vec![version(old)]);
            let effect = Effect { added, removed, is_gradual: false };
            history.begin(WriterId(writer), effect, Position(10));
        }
        (0..4).for_each(|serial| history.verify(&found(serial)).unwrap());
        history.end(WriterId(2), Position(20));
        history.verify(&found(2)).unwrap();
        assert_rejects(&history, found(0), "missing");
        assert_rejects(&history, found(3), "not serializable");
    }

    #[test]
    fn a_rollback_in_the_place_of_a_lost_commit_does_not_bring_it_back() {
        let mut history = history(false);
        history.end(WriterId(0), Position(30));
        history.forget_past(Position(25));
        history.verify(&contents(30, &[1, 2])).unwrap();
        assert_rejects(&history, contents(30, &[2, 3, 4]), "missing");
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
