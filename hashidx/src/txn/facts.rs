//! What a transaction has read of one index.

use pagecache::Lsn;

use crate::error::{Error, Result};
use crate::read::IndexView;
use crate::write::{Action, Batch, Fact, SpareBatch};

pub(super) struct Facts {
    /// Each is an [`Action::Expect`] of a key as pages store it.
    list: SpareBatch,
    /// Set once it depends on all of the index as its snapshot has it. The list is then empty.
    is_whole: bool,
}

impl Facts {
    #[inline]
    pub fn new() -> Self {
        Self { list: SpareBatch::new(), is_whole: false }
    }

    pub fn list(&self) -> &Batch {
        &self.list
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], fact: Fact, value: &[u8]) {
        if !self.is_whole {
            self.list.push(Action::Expect(fact), key, value);
        }
    }

    pub fn make_whole(&mut self) {
        *self = Self { is_whole: true, ..Self::new() };
    }

    /// Fails unless each is true in `view`. Returns the newest position that it met.
    pub fn check(&self, view: IndexView<'_>) -> Result<Lsn> {
        self.list.iter().try_fold(Lsn::default(), |newest, (action, key, value)| {
            let Action::Expect(fact) = action else { unreachable!("it holds only facts") };
            let (found, met) = match fact.is_of_value {
                true => view.copies(key, value, fact.enough())?,
                false => view.count_stored(key)?,
            };
            if fact.holds(found) { Ok(newest.max(met)) } else { Err(Error::Conflict) }
        })
    }
}
