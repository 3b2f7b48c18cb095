//! Deciding what a commit does to each page, before it does anything.
//!
//! Planning may fail or be refused at any point, and may link empty pages, but it never changes
//! what the index holds. Staging the finished plan cannot fail.

use smallvec::SmallVec;
use wal::{Change, Held};
use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::chain::{Chain, Inline, StubAt, Survey, Wants};
use super::edit::{Action, Edit};
use crate::core::Latched;
use crate::count::Totals;
use crate::error::{Error, Result};
use crate::format::chain::load_of;
use crate::format::list::{LIST_BYTES, ListPage};
use crate::format::ops::Stage;
use crate::format::slots::{Slot, Tag};
use crate::hash::KeyHash;
use crate::upkeep::lists::outgrows_its_bucket;

#[derive(Default)]
pub(super) struct Plan<'e> {
    /// These name slots and offsets, so they are staged before the inserts, which may move both.
    ops: SmallVec<[(Held, Op<'e>); 4]>,
    inserts: SmallVec<[(Held, &'e Edit<'e>); 12]>,
    pub inserted: u64,
    pub removed: u64,
    load: i64,
    /// Keys whose values should move to a list, or whose list should shrink or go, after the commit.
    pub untidy: Vec<&'e Edit<'e>>,
}

enum Op<'e> {
    /// Makes a standby shut out the bucket's readers while it changes the bucket's other pages.
    Guard,
    Remove(Slot),
    Overwrite {
        offset: usize,
        value: &'e [u8],
    },
    CountList {
        offset: usize,
        count: U64,
        floor: U64,
    },
    RemoveFromList(u64),
    Append(&'e [u8]),
}

/// The values of one key, as the edits so far leave them.
struct Values<'e> {
    /// What is left of those in the bucket.
    survey: Survey,
    dropped: SmallVec<[Inline; 2]>,
    added: SmallVec<[&'e Edit<'e>; 2]>,
    /// The pages of the list that hold removed values, and their ordinals.
    unlisted: Vec<(Latched, u64)>,
    unlisted_bytes: usize,
    /// Whether they leave a page so empty that it may fit into its neighbour.
    list_is_sparse: bool,
    list_is_cleared: bool,
}

impl Values<'_> {
    fn listed(&self) -> u64 {
        self.survey.stub.map_or(0, |list| list.stub.count.get())
    }

    fn is_empty(&self) -> bool {
        self.survey.inline_count + self.added.len() == 0 && self.listed() == 0
    }

    fn drop_inline(&mut self, at: usize) {
        let value = self.survey.values.swap_remove(at);
        self.survey.inline_count -= 1;
        self.survey.inline_load -= value.load;
        self.dropped.push(value);
    }
}

impl<'e> Plan<'e> {
    pub fn delta(&self) -> Totals {
        Totals { entries: self.inserted.wrapping_sub(self.removed) as i64, load: self.load }
    }

    pub fn inserted_hashes(&self) -> impl Iterator<Item = KeyHash> {
        self.inserts.iter().map(|(_, edit)| edit.hash)
    }

    pub fn pages(&self) -> impl Iterator<Item = Held> {
        self.ops.iter().map(|(page, _)| *page).chain(self.inserts.iter().map(|(page, _)| *page))
    }

    /// Plans the edits of one bucket, in which those of one key are adjacent and in order.
    #[inline]
    pub fn add_bucket(&mut self, chain: &mut Chain<'_, '_>, edits: &'e [Edit<'e>]) -> Result<()> {
        let (ops, inserts) = (self.ops.len(), self.inserts.len());
        edits.chunk_by(Edit::has_key_of).try_for_each(|edits| self.add_key(chain, edits))?;
        let primary = chain.primary().held;
        if self.ops[ops..].iter().any(|(page, _)| *page != primary)
            || self.inserts[inserts..].iter().any(|(page, _)| *page != primary)
        {
            self.ops.push((primary, Op::Guard));
        }
        Ok(())
    }

    #[inline]
    pub fn stage(&self, change: &mut Change<'_>) {
        for &(page, ref op) in &self.ops {
            match *op {
                Op::Guard => change.touch(page),
                Op::Remove(slot) => change.remove(page, slot),
                Op::Overwrite { offset, value } => change.write(page, offset, value),
                Op::CountList { offset, count, floor } => {
                    change.write(page, offset, [count, floor].as_bytes())
                }
                Op::RemoveFromList(ordinal) => change.remove_ordinals(page, &[ordinal.into()]),
                Op::Append(value) => change.append(page, value),
            }
        }
        for &(page, edit) in &self.inserts {
            change.insert(page, Tag::of(edit.hash), edit.entry());
        }
    }

    #[inline]
    fn add_key(&mut self, chain: &mut Chain<'_, '_>, edits: &'e [Edit<'e>]) -> Result<()> {
        let first = &edits[0];
        let wants = Wants {
            edits,
            room: edits.iter().find(|edit| edit.action.inserts()).map(|edit| edit.entry().size()),
        };
        let survey = chain.survey(Tag::of(first.hash), first.key.bytes(), wants)?;
        let is_new = survey.inline_count == 0 && survey.stub.is_none();
        if is_new && matches!(edits, [Edit { action: Action::Insert | Action::InsertUnique, .. }]) {
            self.inserted += 1;
            return self.place(chain, first).map(drop);
        }
        self.edit_values(chain, edits, survey)
    }

    fn edit_values(
        &mut self,
        chain: &mut Chain<'_, '_>,
        edits: &'e [Edit<'e>],
        survey: Survey,
    ) -> Result<()> {
        let mut values = Values {
            survey,
            dropped: SmallVec::new(),
            added: SmallVec::new(),
            unlisted: Vec::new(),
            unlisted_bytes: 0,
            list_is_sparse: false,
            list_is_cleared: false,
        };
        for edit in edits {
            match edit.action {
                Action::InsertUnique if !values.is_empty() => {
                    return Err(Error::KeyExists { key: edit.key.bytes().to_vec() });
                }
                Action::InsertIfRemoved if self.removed == 0 => {}
                Action::Insert | Action::InsertUnique | Action::InsertIfRemoved => {
                    values.added.push(edit);
                    self.inserted += 1;
                }
                Action::RemoveKey => {
                    self.removed = self.removed.wrapping_add(remove_all(&mut values))
                }
                Action::RemoveValue => {
                    let removed = remove_one(chain, &mut values, edit.value)?;
                    self.removed = self.removed.wrapping_add(removed.into());
                }
            }
        }
        if let Some(list) = values.survey.stub {
            self.settle_list(chain, &mut values, list)?;
        }
        self.settle_inline(chain, &mut values)?;
        let list_is_spent = values.survey.stub.is_some() && values.listed() == 0;
        if list_is_spent || values.list_is_sparse || outgrows_its_bucket(&values.survey) {
            self.untidy.push(&edits[0]);
        }
        Ok(())
    }

    /// New values join the list, unless it is left empty and about to go.
    fn settle_list(
        &mut self,
        chain: &mut Chain<'_, '_>,
        values: &mut Values<'e>,
        mut list: StubAt,
    ) -> Result<()> {
        let appends = list.stub.count != 0 && !values.added.is_empty();
        if values.list_is_cleared {
            let tail = chain.latch_tail(&list)?;
            list.stub.floor.set(chain.list_page(tail, list.stub.id.get())?.ordinals().end);
        } else if appends || !values.unlisted.is_empty() {
            let removals = values.unlisted.iter();
            self.ops.extend(removals.map(|&(at, ordinal)| (at.held, Op::RemoveFromList(ordinal))));
        } else {
            return Ok(());
        }
        if appends {
            self.append(chain, &mut list, &values.added)?;
            values.added.clear();
        }
        let (offset, count, floor) = (list.offset, list.stub.count, list.stub.floor);
        self.ops.push((list.at.held, Op::CountList { offset, count, floor }));
        Ok(())
    }

    fn append(
        &mut self,
        chain: &mut Chain<'_, '_>,
        list: &mut StubAt,
        added: &[&'e Edit<'e>],
    ) -> Result<()> {
        let mut tail = chain.latch_tail(list)?;
        let page = chain.list_page(tail, list.stub.id.get())?;
        let (mut room, first_ordinal) = (page.room(), page.ordinals().end);
        for (appended, edit) in (0..).zip(added) {
            let size = ListPage::size_of(edit.value);
            if size > room {
                tail = chain.lengthen_list(list, tail, first_ordinal.saturating_add(appended))?;
                room = LIST_BYTES;
            }
            room -= size;
            self.ops.push((tail.held, Op::Append(edit.value)));
        }
        list.stub.count.set(list.stub.count.get().wrapping_add(added.len() as u64));
        Ok(())
    }

    fn settle_inline(&mut self, chain: &mut Chain<'_, '_>, values: &mut Values<'e>) -> Result<()> {
        for edit in &values.added {
            // A value that replaces one of its length needs neither room nor a new slot.
            let load =
                match values.dropped.iter().position(|old| old.value_bytes == edit.value.len()) {
                    Some(at) => {
                        let old = values.dropped.swap_remove(at);
                        self.ops.push((
                            old.held,
                            Op::Overwrite { offset: old.value_offset, value: edit.value },
                        ));
                        old.load
                    }
                    None => self.place(chain, edit)?,
                };
            values.survey.inline_count += 1;
            values.survey.inline_load += load;
        }
        for old in &values.dropped {
            self.ops.push((old.held, Op::Remove(old.slot)));
            self.load -= old.load;
        }
        Ok(())
    }

    /// Finds a page for a new entry, and returns the load that it adds.
    #[inline]
    fn place(&mut self, chain: &mut Chain<'_, '_>, edit: &'e Edit<'e>) -> Result<i64> {
        let size = edit.entry().size();
        self.inserts.push((chain.place(size)?, edit));
        self.load += load_of(size);
        Ok(load_of(size))
    }
}

/// Returns how many values there were.
fn remove_all(values: &mut Values<'_>) -> u64 {
    let count =
        values.listed().wrapping_add((values.survey.inline_count + values.added.len()) as u64);
    values.added.clear();
    (0..values.survey.values.len()).rev().for_each(|at| values.drop_inline(at));
    if let Some(list) = &mut values.survey.stub {
        list.stub.count.set(0);
        values.list_is_cleared = true;
    }
    count
}

/// Returns whether the key had `value`.
fn remove_one(chain: &mut Chain<'_, '_>, values: &mut Values<'_>, value: &[u8]) -> Result<bool> {
    let stored = |it: &Inline| &chain.change.page(it.held)[it.value_offset..][..it.value_bytes];
    if let Some(at) = values.added.iter().position(|edit| edit.value == value) {
        values.added.swap_remove(at);
    } else if let Some(at) = values.survey.values.iter().position(|it| stored(it) == value) {
        values.drop_inline(at);
    } else if let Some(list) = values.survey.stub.as_mut().filter(|list| list.stub.count != 0)
        && let Some(found) = find_listed(chain, list, &values.unlisted, value)?
    {
        values.unlisted.push(found);
        values.unlisted_bytes += ListPage::size_of(value);
        list.stub.count -= 1;
        // Only on the way past half full, which each page but the last starts above.
        let (page, half) = (chain.list_page(found.0, list.stub.id.get())?, LIST_BYTES / 2);
        values.list_is_sparse |= page.next().is_some()
            && (half..half + values.unlisted_bytes).contains(&page.used_bytes());
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Searches a list for `value`, passing over those in `taken`, and leaves its page latched.
fn find_listed(
    chain: &mut Chain<'_, '_>,
    list: &StubAt,
    taken: &[(Latched, u64)],
    value: &[u8],
) -> Result<Option<(Latched, u64)>> {
    let (id, mut trail) = (list.stub.id.get(), chain.trail());
    let mut next = list.stub.head.get();
    while let Some(page) = next {
        let at = chain.latch_list(&mut trail, page, id)?;
        for stored in chain.list_page(at, id)?.values_from(list.stub.floor.get()) {
            let (ordinal, stored) = stored.map_err(chain.core.corrupt(page))?;
            if stored == value && taken.iter().all(|it| it.1 != ordinal) {
                return Ok(Some((at, ordinal)));
            }
        }
        next = chain.list_page(at, id)?.next();
        if taken.iter().all(|(other, _)| other.page != page) {
            chain.change.release(at.held);
        }
    }
    Ok(None)
}
