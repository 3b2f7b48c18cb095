//! Changes that are steps of a long one.

use pagecache::Pool;

use super::change::Change;
use super::long::LongChange;
use crate::store::commit::{Scope, latch_out_of_order};
use crate::store::error::StoreError;

impl LongChange {
    /// Begins a step over any of the files that have joined.
    pub fn change(&self) -> Change<'_> {
        Change::new(&self.store, Scope::Long(self.id), None)
    }
}

impl Change<'_> {
    /// Makes the change the last step of a [`LongChange`] of all files, and first runs `steps` in
    /// that. Committing the change then commits it all, and dropping it rolls it all back.
    ///
    /// It is for a change that turns out too large for the pool. Its pages are released meanwhile,
    /// and latched again before this returns. Each [`Held`](crate::Held) stays valid.
    ///
    /// # Errors
    ///
    /// Those of `steps` and of [`LongChange::join`]. [`StoreError::PageChanged`] if one of the pages
    /// is not as it was, and [`StoreError::CannotLengthen`] unless the change is one of
    /// [`Store::change`](crate::Store::change) without edits or shared latches.
    pub fn lengthen<T, E: From<StoreError>>(
        mut self,
        steps: impl FnOnce(&LongChange) -> Result<T, E>,
    ) -> Result<(Self, T), E> {
        let has_edits = self.postpone_blanks(|change| change.is_staged());
        if self.scope != Scope::Store || has_edits || self.set.has_shared() {
            return Err(StoreError::CannotLengthen.into());
        }
        let (store, parked) = (self.store, self.set.park());
        self.give_up_admission();
        let long = store.long_change()?;
        store.files().iter().try_for_each(|file| match long.join(file) {
            Err(StoreError::FileRemoved { .. }) => Ok(()),
            joined => joined.map(drop),
        })?;
        let outcome = steps(&long)?;

        self.scope = Scope::Long(long.id);
        self.long = Some(Box::new(long));
        self.readmit()?;
        let (storage, pool) = (&*store.storage, &store.storage.pool);
        for page in parked {
            let old = page.contents.as_ref();
            // They may have been taken out of order, and a reader may hold one.
            let latch = if old.is_some() { Pool::try_write } else { Pool::try_overwrite };
            let guard =
                latch_out_of_order(|| latch(pool, page.id).map_err(|it| storage.explain(it)))?;
            if old.is_some_and(|old| **old != *guard) {
                return Err(StoreError::PageChanged { page: page.id }.into());
            }
            self.set.unpark(page, guard);
        }
        Ok((self, outcome))
    }
}
