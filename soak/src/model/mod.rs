//! What a store must hold, worked out from what its callers were told. Nothing here touches one.

mod contents;
mod entry;
mod event;
mod history;
mod sightings;

use anyhow::{Context, Result, bail, ensure};

pub use self::contents::{Contents, Effect, Position};
pub use self::entry::{Entry, INDEXES, Key, Length, LifeNo, WriterId};
pub use self::event::{Chore, Event, Shortage};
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

#[derive(Debug, Default)]
pub struct Model {
    history: History,
    sightings: Vec<Sighting>,
    pub promises: Promises,
}

impl Model {
    pub fn begin_life(&mut self) {
        self.promises.backup = None;
    }

    pub fn record(&mut self, event: Event) -> Result<()> {
        if let Event::Opened(found) = &event {
            self.verify(found, self.promises).context("the reopened primary")?;
        }
        let Self { history, sightings, promises } = self;
        match event {
            Event::Opened(found) => {
                history.settle(&found);
                (promises.synced, promises.written) = (found.position, found.position);
                promises.sightings = (sightings.len(), sightings.len());
                promises.is_cache_lost = false;
            }
            Event::Began { writer, effect, after } => history.begin(writer, effect, after),
            Event::Ended { writer, position } => history.end(writer, position),
            Event::Refused { writer } => history.cancel(writer),
            Event::Read(answer) => {
                let promised = match answer.outlasts {
                    Outlasts::Kill => promises.written,
                    Outlasts::PowerCut => promises.synced,
                };
                sightings.extend(answer.sightings(history, promised));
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

    /// How often readers have seen a change that nobody had yet been promised.
    pub fn sighting_count(&self) -> u64 {
        self.sightings.len() as u64
    }

    /// Fails unless `found` is a prefix of the commits that keeps the primary's `promises`.
    pub fn verify(&self, found: &Contents, promises: Promises) -> Result<()> {
        verify(&self.history, self.sightings_in(promises), found, promises.written)
    }

    /// Like [`Model::verify`], if `found` has only the chosen keys.
    pub fn verify_keys(
        &self,
        found: &Contents,
        promises: Promises,
        is_chosen: impl Fn(Key) -> bool,
    ) -> Result<()> {
        let sightings = self.sightings_in(promises).filter(|it| is_chosen(it.key()));
        verify(&self.history.of_keys(&is_chosen), sightings, found, promises.written)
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
