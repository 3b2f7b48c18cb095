//! What a store must hold, worked out from what its callers were told. Nothing here touches one.

mod bank;
mod contents;
mod entry;
mod event;
mod history;
mod sightings;

use anyhow::{Context, Result, bail, ensure};

pub use self::bank::Bank;
pub use self::contents::{Contents, Effect, Position};
pub use self::entry::{Entry, INDEXES, Key, Length, LifeNo, WriterId};
pub use self::event::{Activity, Event, Shortage};
pub use self::history::History;
use self::sightings::Sighting;
pub use self::sightings::{Answer, Extent, Outlasts};

/// How far each copy's log must reach after a crash.
#[derive(Clone, Copy, Debug, Default)]
pub struct Promises {
    /// The primary's, after a power cut.
    pub synced: Position,
    /// The primary's, after a kill.
    pub written: Position,
    pub standby: Position,
    /// That of this life's backup, once it is finished.
    pub backup: Option<Position>,
    /// Which of the model's sightings bind the primary: from the first up to the second.
    sightings: (usize, usize),
    is_cache_lost: bool,
}

impl Promises {
    /// Those of a copy that only has to reach `position`.
    pub fn to_reach(position: Position) -> Self {
        Self { synced: position, written: position, ..Self::default() }
    }

    /// The operating system's cache is lost, or can no longer be trusted.
    pub fn lose_cache(&mut self) {
        self.written = self.synced;
        self.is_cache_lost = true;
    }
}

#[derive(Debug)]
pub struct Model {
    history: History,
    sightings: Vec<Sighting>,
    /// How often readers have seen a change that nobody had yet been promised.
    pub changes_sighted: u64,
    /// Those of this life. They wait for its end, as a commit may show before it has returned.
    snapshots: Vec<Contents>,
    pub promises: Promises,
}

impl Model {
    /// That of a store which has just been created.
    pub fn new() -> Self {
        let (mut history, founder) = (History::default(), WriterId(0));
        let effect = Effect { added: Bank::opening_entries().collect(), ..Effect::default() };
        history.begin(founder, effect, Position(0));
        history.end(founder, Position(0));
        let (sightings, changes_sighted, snapshots, promises) = Default::default();
        Self { history, sightings, changes_sighted, snapshots, promises }
    }

    pub fn begin_life(&mut self) {
        self.promises.backup = None;
    }

    pub fn end_life(&mut self) -> Result<()> {
        let snapshots = std::mem::take(&mut self.snapshots);
        let verify = |found| self.verify(found, Promises::default());
        snapshots.iter().try_for_each(verify).context("a snapshot")
    }

    /// The next recovery may log a rollback at `end`, and crash before it tells of that.
    pub fn forget_past(&mut self, end: Option<Position>) {
        if let Some(end) = end {
            self.history.forget_past(end);
        }
    }

    pub fn record(&mut self, event: Event) -> Result<()> {
        if let Event::Opened(found) = &event {
            self.verify(found, self.promises).context("the reopened primary")?;
        }
        let Self { history, sightings, changes_sighted, snapshots, promises } = self;
        match event {
            Event::Opened(found) => {
                history.settle(&found);
                (promises.synced, promises.written) = (found.position, found.position);
                promises.sightings = (sightings.len(), sightings.len());
                promises.is_cache_lost = false;
            }
            Event::Began { writer, effect, after } => history.begin(writer, effect, after),
            Event::Ended { writer, position } => history.end(writer, position),
            Event::EndedSomewhere { writer, by } => history.end_somewhere(writer, by),
            Event::Durable { writer, outlasts } => {
                sightings.extend(Sighting::all_of(history.last_effect_of(writer), outlasts));
                promises.sightings.1 = sightings.len();
            }
            Event::Snapshot(found) => snapshots.push(found),
            Event::Refused { writer } => history.cancel(writer),
            Event::Read(answer) => {
                let promised = match answer.outlasts {
                    Outlasts::Kill => promises.written,
                    Outlasts::PowerCut => promises.synced,
                };
                let seen = answer.sightings(history, promised);
                *changes_sighted += seen.len() as u64;
                sightings.extend(seen);
                promises.sightings.1 = sightings.len();
            }
            Event::Written(position) => promises.written = promises.written.max(position),
            Event::Synced(position) => {
                promises.synced = promises.synced.max(position);
                promises.written = promises.written.max(position);
            }
            Event::BackedUp(position) => promises.backup = Some(position),
            Event::Shipped(position) => promises.standby = promises.standby.max(position),
            Event::Did(_) | Event::Lacked(_) | Event::MetDamage => {}
            Event::Failed(reason) => bail!(reason),
        }
        Ok(())
    }

    /// Fails unless `found` is a prefix of the commits that keeps the primary's `promises`.
    pub fn verify(&self, found: &Contents, promises: Promises) -> Result<()> {
        verify(&self.history, self.sightings_in(promises), found, promises.written)?;
        Bank::verify_sums(&found.entries, |_| true)
    }

    /// Like [`Model::verify`], if `found` has only the chosen keys.
    pub fn verify_keys(
        &self,
        found: &Contents,
        promises: Promises,
        is_chosen: impl Fn(Key) -> bool,
    ) -> Result<()> {
        let sightings = self.sightings_in(promises).filter(|it| is_chosen(it.key()));
        verify(&self.history.of_keys(&is_chosen), sightings, found, promises.written)?;
        Bank::verify_sums(&found.entries, &is_chosen)
    }

    fn sightings_in(&self, promises: Promises) -> impl Iterator<Item = Sighting> {
        let Promises { sightings: (from, to), is_cache_lost, .. } = promises;
        let binds = move |it: &Sighting| !is_cache_lost || it.outlasts == Outlasts::PowerCut;
        self.sightings[from..to].iter().copied().filter(binds)
    }
}

fn verify(
    history: &History,
    mut sightings: impl Iterator<Item = Sighting>,
    found: &Contents,
    promised: Position,
) -> Result<()> {
    ensure!(
        found.position >= promised,
        "acknowledged commits are lost: the log ends at {}, before {promised}",
        found.position
    );
    history.verify(found)?;
    sightings.try_for_each(|sighting| sighting.verify(history, found))
}
