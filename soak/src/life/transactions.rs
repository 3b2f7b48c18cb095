//! Running a worker's transactions: by hand or through `transact`, to a commit or to a drop.

use anyhow::{Result, ensure};
use hashidx::{Error, HashIndex, Transaction};

use super::stores::Life;
use super::worker::Worker;
use crate::model::{Activity, Effect, Event, INDEXES, Outlasts};

/// One run of a transaction's work.
#[derive(Debug, Default)]
pub struct Attempt {
    pub is_retry: bool,
    /// Set before a read whose answer another commit may change.
    pub may_conflict: bool,
}

/// Reads and writes, and says what a commit would do.
pub trait Work: Fn(&mut Worker, &Transaction<'_>, &mut Attempt) -> Result<Effect> {}

impl<F: Fn(&mut Worker, &Transaction<'_>, &mut Attempt) -> Result<Effect>> Work for F {}

impl Worker {
    pub(super) fn run_transaction(&mut self, life: &Life<'_>, work: impl Work) -> Result<()> {
        let durability = self.durability();
        let home = life.primary.indexes[self.rng.usize(..INDEXES)].with_durability(durability);
        let outcome = match self.rng.bool() {
            true => self.transact(life, &home, work),
            false => self.run_once(life, &home, work),
        };
        outcome.inspect_err(|_| self.refuse(life))
    }

    fn run_once(&mut self, life: &Life<'_>, home: &HashIndex, work: impl Work) -> Result<()> {
        let (txn, mut attempt) = (home.begin(), Attempt::default());
        let outcome = work(self, &txn, &mut attempt).and_then(|effect| {
            if self.rng.u8(..4) == 0 {
                life.count(Activity::TransactionDropped);
                return Ok(());
            }
            self.begin(life, &effect);
            let position = txn.commit()?.position();
            self.end(life, &effect, position);
            // One that only reads does not wait for its position.
            if !effect.is_empty() {
                life.acknowledge(position, home.durability());
            }
            life.count(Activity::TransactionCommitted);
            Ok(())
        });
        match outcome {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Conflict)) => {
                self.note_conflict(life, &attempt)
            }
            outcome => outcome,
        }
    }

    fn transact(&mut self, life: &Life<'_>, home: &HashIndex, work: impl Work) -> Result<()> {
        let mut last: Option<Attempt> = None;
        let effect = home.try_transact(|txn| {
            let lost = last.take().map(|lost| self.note_conflict(life, &lost)).transpose()?;
            let attempt = last.insert(Attempt { is_retry: lost.is_some(), may_conflict: false });
            work(self, txn, attempt).inspect(|effect| self.begin(life, effect))
        })?;
        // It tells no position, so its own entries vouch for its durability.
        self.end_somewhere(life, &effect);
        if let Some(outlasts) = Outlasts::of(home.durability()) {
            life.world.tell(Event::Durable { writer: self.id, outlasts });
        }
        life.count(Activity::TransactionCommitted);
        Ok(())
    }

    fn note_conflict(&mut self, life: &Life<'_>, attempt: &Attempt) -> Result<()> {
        ensure!(attempt.may_conflict, "a transaction conflicts, though its answers still hold");
        self.cancel(life);
        life.count(Activity::Conflict);
        Ok(())
    }
}
