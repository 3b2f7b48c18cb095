//! The end of a transaction.

use std::mem;

use smallvec::SmallVec;
use wal::Durability;

use super::part::Part;
use super::state::{Stage, Txn};
use crate::error::Result;
use crate::upkeep::commit_together;
use crate::write::commit::batch_max;
use crate::write::{Commit, Edits, overwrite};

impl Txn<'_> {
    /// Leaves it to be dropped.
    #[inline]
    pub fn commit(&mut self, durability: Durability) -> Result<Commit> {
        self.check_usable()?;
        let writes = self.parts.iter().any(|part| !part.writes.edits().is_empty());
        let position = match &self.stage {
            Stage::Optimistic(horizon) if !writes => horizon.position,
            Stage::Frozen(snapshot) if !writes => snapshot.position(),
            Stage::Optimistic(_) | Stage::Frozen(_) if self.fits_one_record() => {
                return self.commit_record(durability).map_err(|error| self.fail(error));
            }
            _ => return self.commit_long(durability),
        };
        // All that it read was true there, and is as durable as its handle already.
        if durability != self.durability {
            self.store.wait(position, durability)?;
        }
        Ok(Commit { position, ..Commit::default() })
    }

    /// No latch could keep a whole index as it is.
    #[inline]
    fn fits_one_record(&self) -> bool {
        let edits: usize = self.parts.iter().map(Part::edit_count).sum();
        edits <= batch_max(&self.store) && !self.parts.iter().any(|part| part.facts.is_whole())
    }

    #[inline]
    fn commit_record(&mut self, durability: Durability) -> Result<Commit> {
        if let Stage::Frozen(_) = self.stage {
            // Or its own commit would keep pages for it.
            self.stage = Stage::Over;
            self.parts.iter_mut().for_each(Part::thaw);
        }
        if let [part] = &self.parts[..] {
            let (writer, edits) = (&*part.writer, (part.facts.list(), part.writes.edits()));
            // Only the general path upgrades an index.
            if writer.buckets.file.is_current()
                && let Some(commit) = overwrite(&writer.buckets, edits, durability)?
            {
                return Ok(commit);
            }
            return writer.commit(&mut part.edits(), durability);
        }
        let mut parts: SmallVec<[_; 4]> =
            self.parts.iter().filter(|it| it.edit_count() > 0).collect();
        parts.sort_unstable_by_key(|part| part.writer.buckets.file.id());
        let file = &parts[0].writer.buckets.file;
        let (mut ranges, mut edits) = (SmallVec::<[_; 4]>::new(), Edits::new());
        for part in &parts {
            ranges.push((&*part.writer, edits.len()..edits.len() + part.edit_count()));
            edits.extend_from_slice(&part.edits());
        }
        file.retry_for_space(|| {
            let change = if parts.len() == 1 { file.change() } else { file.store.change() };
            commit_together(change, (&ranges, &edits), |_| {}, durability)
        })
    }

    #[cold]
    fn commit_long(&mut self, durability: Durability) -> Result<Commit> {
        self.flush()?;
        let Stage::Long(long) = mem::replace(&mut self.stage, Stage::Over) else {
            unreachable!("a flush lengthens it")
        };
        let position = long.commit_with(durability)?;
        self.parts.iter().for_each(|part| part.writer.janitor.look_for_work());
        Ok(Commit { position, ..self.applied })
    }
}
