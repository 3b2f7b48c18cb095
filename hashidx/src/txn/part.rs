//! A transaction's dealings with one index.

use std::borrow::Cow;
use std::sync::Arc;

use wal::{Durability, LongChange, Snapshot, Store};

use super::facts::Facts;
use super::writes::Writes;
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::read::{IndexView, OwnedView};
use crate::upkeep::Writer;
use crate::write::{Commit, Edit, Edits};

pub(super) struct Part<'a> {
    pub writer: Cow<'a, Writer>,
    pub facts: Facts,
    pub writes: Writes,
    source: Source,
}

/// Where its reads go.
enum Source {
    Present,
    Past(Arc<IndexFile>),
    Long(Writer),
}

impl<'a> Part<'a> {
    #[inline]
    pub fn new(writer: Cow<'a, Writer>) -> Self {
        Self { writer, facts: Facts::new(), writes: Writes::new(), source: Source::Present }
    }

    #[inline]
    pub fn view(&self, durability: Durability) -> IndexView<'_> {
        match &self.source {
            Source::Present => IndexView::of(&self.writer.buckets, durability),
            Source::Past(file) => IndexView { buckets: &self.writer.buckets, file, durability },
            // Its own steps need not be durable, and all before them are.
            Source::Long(writer) => IndexView::of(&writer.buckets, Durability::Buffered),
        }
    }

    pub fn owned_view(&self, store: &Store, durability: Durability) -> OwnedView {
        let present = || OwnedView::new(store, &self.writer.buckets, durability);
        match &self.source {
            Source::Present => present(),
            Source::Past(file) => present().at(Arc::clone(file)),
            Source::Long(writer) => OwnedView::new(store, &writer.buckets, Durability::Buffered),
        }
    }

    /// Goes on in `snapshot`, if all that it has read is true there.
    pub fn freeze(&mut self, snapshot: &Snapshot) -> Result<()> {
        let file = &self.writer.buckets.file;
        // The index is newer than the snapshot, unless it is gone.
        let missing = || file.check_exists().map_or_else(Error::from, |()| Error::Conflict);
        self.source = Source::Past(file.in_snapshot(snapshot).ok_or_else(missing)?.into());
        self.facts.check(self.view(Durability::Buffered)).map(drop)
    }

    /// Lets go of its snapshot. It reads no more.
    pub fn thaw(&mut self) {
        self.source = Source::Present;
    }

    /// Goes on in `long`, if all that it has read is still true.
    pub fn lengthen(&mut self, long: &LongChange, durability: Durability) -> Result<()> {
        let file = &self.writer.buckets.file;
        let own = file.retry_for_space(|| self.writer.within(long))?;
        let before = std::mem::replace(&mut self.source, Source::Long(own));
        if self.facts.is_whole() && matches!(before, Source::Past(past) if past.is_outdated()) {
            return Err(Error::Conflict);
        }
        self.facts.check(self.view(durability))?;
        self.facts = Facts::new();
        IndexView::of(&self.writer.buckets, durability).confirmed(())
    }

    /// Applies the writes so far, as steps of its long change.
    pub fn flush(&mut self) -> Result<Commit> {
        let Source::Long(writer) = &self.source else { unreachable!("it has been lengthened") };
        let edit =
            |(action, key, value)| Ok(Edit::of_stored(writer.settings(), action, key, value));
        let done = writer.apply_in_steps(self.writes.edits(), edit)?;
        self.writes.clear();
        Ok(done)
    }

    /// Those of a commit in one record: the facts, and then the writes.
    #[inline]
    pub fn edits(&self) -> Edits<'_> {
        let (settings, mut edits) = (self.writer.settings(), Edits::new());
        for (action, key, value) in self.facts.list().iter().chain(self.writes.edits().iter()) {
            edits.push(Edit::of_stored(settings, action, key, value));
        }
        edits
    }

    pub fn edit_count(&self) -> usize {
        self.facts.list().len() + self.writes.edits().len()
    }
}
