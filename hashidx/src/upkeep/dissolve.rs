//! Moving the few values that are left in a list back to their bucket.
//!
//! They lose their ordinals there, so a stream that has yet to read them could not tell them from
//! those it has. Lists therefore stay while this opening has such a stream; one that it cannot know
//! of sees that lists were dissolved elsewhere, and fails instead of missing values.

use std::sync::Arc;

use wal::Tally;

use super::lists::INLINE_LOAD_MAX;
use crate::core::Core;
use crate::count::Totals;
use crate::error::Result;
use crate::format::chain::load_of;
use crate::format::entry::{Entry, Payload};
use crate::format::ops::Stage;
use crate::format::slots::Tag;
use crate::pairs::Pairs;
use crate::write::chain::{Chain, StubAt};

const DISSOLVED_LISTS: Tally = Tally::new(3);

impl Core {
    /// How many lists were dissolved by anything but this opening.
    pub fn dissolved_elsewhere(&self) -> i64 {
        let here = self.dissolved_here.read();
        self.file.tally(DISSOLVED_LISTS).wrapping_sub(*here)
    }

    pub fn dissolve_small_lists(&self) -> Result<()> {
        self.for_each_chain(|chain, _| {
            // A stream notes a list only under its bucket's latch, so none can slip in after this.
            if Arc::strong_count(&self.list_readers) > 1 {
                return Ok(());
            }
            chain.for_each_list(Chain::dissolve_if_small)?;
            chain.squeeze().map(drop)
        })
    }
}

impl Chain<'_, '_> {
    fn dissolve_if_small(&mut self, tag: Tag, key: &[u8], list: StubAt) -> Result<()> {
        let (head, mut values) = (self.latch_head(&list)?, Pairs::default());
        let page = self.list_page(head, list.stub.id.get())?;
        for value in page.values_from(list.stub.floor.get()) {
            values.push(&[], value.map_err(self.core.corrupt(head.page))?.1);
        }
        let entries =
            || values.iter().map(|(_, value)| Entry { key, payload: Payload::Value(value) });
        let load: i64 = entries().map(|entry| load_of(entry.size())).sum();
        if page.next().is_some() || load > INLINE_LOAD_MAX && values.len() > 1 {
            self.release(head);
            return Ok(());
        }
        let homes = entries().map(|entry| self.place(entry.size())).collect::<Result<Vec<_>>>()?;
        let mut step = self.step();
        step.change.remove(list.at.held, list.slot);
        entries().zip(homes).for_each(|(entry, home)| step.change.insert(home, tag, entry));
        step.core.tally(step.change, Totals { entries: 0, load: load - list.load });
        step.change.tally(&step.core.file, DISSOLVED_LISTS, 1);
        step.free(head)?;
        let core = step.core;
        let mut here = core.dissolved_here.write();
        step.commit_then(move || *here += 1)
    }
}
