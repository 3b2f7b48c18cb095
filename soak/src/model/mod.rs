//! What a store must hold, worked out from what its callers were told. Nothing here touches one.

mod entry;
mod event;
mod history;

use anyhow::{Context, Result, bail, ensure};

pub use self::entry::{Entry, INDEXES, Key, LifeNo, WriterId};
pub use self::event::{Chore, Contents, Effect, Event, Position};
pub use self::history::History;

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
}

impl Promises {
    /// The operating system's cache is lost, or can no longer be trusted.
    pub fn lose_cache(&mut self) {
        self.written = self.synced;
    }
}

#[derive(Debug, Default)]
pub struct Model {
    pub history: History,
    pub promises: Promises,
}

impl Model {
    pub fn begin_life(&mut self) {
        self.promises.backup = None;
    }

    pub fn record(&mut self, event: Event) -> Result<()> {
        let Self { history, promises } = self;
        match event {
            Event::Opened(found) => {
                verify(history, &found, promises.written).context("the reopened primary")?;
                history.settle(&found);
                (promises.synced, promises.written) = (found.position, found.position);
            }
            Event::Began { writer, effect, after } => history.begin(writer, effect, after),
            Event::Ended { writer, position } => history.end(writer, position),
            Event::Refused { writer } => history.cancel(writer),
            Event::Written(position) => promises.written = promises.written.max(position),
            Event::Synced(position) => {
                promises.synced = promises.synced.max(position);
                promises.written = promises.written.max(position);
            }
            Event::BackedUp(position) => promises.backup = Some(position),
            Event::Shipped(position) => promises.standby = promises.standby.max(position),
            Event::Did(_) => {}
            Event::Failed(reason) => bail!(reason),
        }
        Ok(())
    }
}

/// Fails unless `found` is a prefix of the commits that reaches `promised`.
pub fn verify(history: &History, found: &Contents, promised: Position) -> Result<()> {
    ensure!(
        found.position >= promised,
        "acknowledged commits are lost: the log ends at {}, before {promised}",
        found.position
    );
    history.verify(found)
}
