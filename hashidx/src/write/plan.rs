//! Deciding what a commit does to each page, before it does anything.
//!
//! Planning may fail or be refused at any point, and may link empty pages, but it never changes
//! what the index holds. Only the count can fail to be staged.

use smallvec::SmallVec;
use wal::{Change, Held};
use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::count::{Count, Splits};
use super::edit::{Action, Edit};
use crate::bucket::{Buckets, Chain, Inline, KeyEntries, List};
use crate::error::{Error, Result};
use crate::file::Latched;
use crate::format::{KeyHash, LIST_BYTES, ListPage, Slot, Tag, Totals, load_of, ops};

#[derive(Default)]
pub(crate) struct Plan<'e> {
    /// These name slots and offsets, so they are staged before the inserts, which may move both.
    ops: SmallVec<[(Held, Op<'e>); 4]>,
    inserts: SmallVec<[(Held, &'e Edit<'e>); 12]>,
    pub inserted: u64,
    pub removed: u64,
    load: i64,
    pub splits_due: Splits,
    /// Keys whose values should move to a list, or whose list should shrink or go.
    pub keys_due: Vec<Vec<u8>>,
}

enum Op<'e> {
    /// Makes a standby shut out the bucket's readers while it changes the bucket's other pages.
    Touch,
    Remove(Slot),
    /// A value, at its offset.
    Overwrite(usize, &'e [u8]),
    /// The count and the floor of a stub, at its offset.
    CountList(usize, [U64; 2]),
    RemoveFromList(u64),
    Append(&'e [u8]),
}

/// The values of one key, as the edits so far leave them.
#[derive(Default)]
struct Values<'e> {
    /// What is left of those in the bucket.
    stored: KeyEntries,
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
        self.stored.list.map_or(0, |list| list.stub.count.get())
    }

    fn is_empty(&self) -> bool {
        self.stored.inline_count + self.added.len() == 0 && self.listed() == 0
    }

    fn drop_inline(&mut self, at: usize) {
        let value = self.stored.values.swap_remove(at);
        self.stored.inline_count -= 1;
        self.stored.inline_load -= value.load;
        self.dropped.push(value);
    }

    /// Returns how many values there were.
    fn remove_all(&mut self) -> u64 {
        let inline = (self.stored.inline_count + self.added.len()) as u64;
        let count = self.listed().wrapping_add(inline);
        self.added.clear();
        (0..self.stored.values.len()).rev().for_each(|at| self.drop_inline(at));
        if let Some(list) = &mut self.stored.list {
            list.stub.count.set(0);
            self.list_is_cleared = true;
        }
        count
    }

    /// Returns whether the key had `value`.
    fn remove_one(&mut self, chain: &mut Chain, value: &[u8]) -> Result<bool> {
        let bytes = |it: &Inline| &chain.change.page(it.held)[it.offset..][..it.bytes];
        if let Some(at) = self.added.iter().position(|edit| edit.value == value) {
            self.added.swap_remove(at);
        } else if let Some(at) = self.stored.values.iter().position(|it| bytes(it) == value) {
            self.drop_inline(at);
        } else {
            return self.remove_listed(chain, value);
        }
        Ok(true)
    }

    /// Searches the list for `value`, passing over those removed so far. Its page stays latched.
    fn remove_listed(&mut self, chain: &mut Chain, value: &[u8]) -> Result<bool> {
        let list = self.stored.list.as_mut().filter(|list| list.stub.count != 0);
        let (Some(list), taken) = (list, &self.unlisted) else { return Ok(false) };
        let has_taken = |page| taken.iter().any(|(at, _)| at.page == page);
        let found = list.search(chain, None, has_taken, |page| {
            let mut values = page.values_from(list.stub.floor.get());
            let is_match = |(ordinal, it)| it == value && taken.iter().all(|it| it.1 != ordinal);
            let found = values.find(|it| it.map_or(true, is_match));
            Ok(found.transpose()?.map(|(ordinal, _)| ordinal))
        })?;
        let Some(found) = found else { return Ok(false) };
        self.unlisted.push(found);
        self.unlisted_bytes += ListPage::size_of(value);
        list.stub.count -= 1;
        // Only on the way past half full, which each page but the last starts above.
        let (page, half) = (chain.list_page(found.0), LIST_BYTES / 2);
        self.list_is_sparse |= page.next().is_some()
            && (half..half + self.unlisted_bytes).contains(&page.used_bytes());
        Ok(true)
    }
}

impl<'e> Plan<'e> {
    pub fn inserted_hashes(&self) -> impl Iterator<Item = KeyHash> {
        self.inserts.iter().map(|(_, edit)| edit.hash)
    }

    pub fn pages(&self) -> impl Iterator<Item = Held> {
        self.ops.iter().map(|(page, _)| *page).chain(self.inserts.iter().map(|(page, _)| *page))
    }

    /// Plans the edits of one bucket, in which those of one key are adjacent and in order.
    #[inline]
    pub fn add_bucket(&mut self, chain: &mut Chain, edits: &'e [Edit<'e>]) -> Result<()> {
        let (ops, inserts) = (self.ops.len(), self.inserts.len());
        for edits in edits.chunk_by(Edit::has_key_of) {
            self.add_key(chain, edits)?;
        }
        debug_assert!(!chain.change.is_staged(), "a refusal would need an undo");
        let primary = chain.primary().held;
        if self.ops[ops..].iter().any(|(page, _)| *page != primary)
            || self.inserts[inserts..].iter().any(|(page, _)| *page != primary)
        {
            self.ops.push((primary, Op::Touch));
        }
        Ok(())
    }

    #[inline]
    pub fn stage<'a>(
        &mut self,
        buckets: &'a Buckets,
        count: &dyn Count,
        change: &mut Change<'a>,
    ) -> Result<()> {
        let entries = self.inserted.wrapping_sub(self.removed) as i64;
        self.splits_due = count.stage(buckets, change, Totals { entries, load: self.load })?;
        for &(page, ref op) in &self.ops {
            match *op {
                Op::Touch => change.touch(page),
                Op::Remove(slot) => ops::remove(change, page, slot),
                Op::Overwrite(offset, value) => change.write(page, offset, value),
                Op::CountList(offset, fields) => change.write(page, offset, fields.as_bytes()),
                Op::RemoveFromList(ordinal) => {
                    ops::remove_ordinals(change, page, &[ordinal.into()])
                }
                Op::Append(value) => ops::append(change, page, value),
            }
        }
        for &(page, edit) in &self.inserts {
            ops::insert(change, page, Tag::of(edit.hash), edit.entry());
        }
        Ok(())
    }

    #[inline]
    fn add_key(&mut self, chain: &mut Chain, edits: &'e [Edit<'e>]) -> Result<()> {
        let first = &edits[0];
        let room = edits.iter().find(|edit| edit.action.inserts()).map(|edit| edit.entry().size());
        let is_wanted = |value: &[u8]| edits.iter().any(|edit| edit.may_remove(value));
        let mut values = Values::default();
        values.stored.find(chain, Tag::of(first.hash), first.key.bytes(), room, is_wanted)?;
        let is_new = values.stored.inline_count == 0 && values.stored.list.is_none();
        if is_new && matches!(edits, [Edit { action: Action::Insert | Action::InsertUnique, .. }]) {
            self.inserted += 1;
            return self.place(chain, first).map(drop);
        }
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
                Action::RemoveKey => self.removed = self.removed.wrapping_add(values.remove_all()),
                Action::RemoveValue => {
                    let removed = values.remove_one(chain, edit.value)?;
                    self.removed = self.removed.wrapping_add(removed.into());
                }
            }
        }
        self.plan_list(chain, &mut values)?;
        self.plan_inline(chain, &mut values)?;
        let list_is_empty = values.stored.list.is_some() && values.listed() == 0;
        if list_is_empty || values.list_is_sparse || values.stored.outgrow_the_bucket() {
            self.keys_due.push(first.key.bytes().to_vec());
        }
        Ok(())
    }

    /// New values join the list, unless it is left empty and about to go.
    fn plan_list(&mut self, chain: &mut Chain, values: &mut Values<'e>) -> Result<()> {
        let Some(mut list) = values.stored.list else { return Ok(()) };
        let appends = list.stub.count != 0 && !values.added.is_empty();
        if values.list_is_cleared {
            let tail = list.latch_tail(chain)?;
            list.stub.floor.set(chain.list_page(tail).ordinals().end);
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
        let fields = [list.stub.count, list.stub.floor];
        self.ops.push((list.at.held, Op::CountList(list.offset, fields)));
        Ok(())
    }

    fn append(&mut self, chain: &mut Chain, list: &mut List, added: &[&Edit<'e>]) -> Result<()> {
        let mut tail = list.latch_tail(chain)?;
        let page = chain.list_page(tail);
        let (mut room, first_ordinal) = (page.room(), page.ordinals().end);
        for (appended, edit) in (0..).zip(added) {
            let size = ListPage::size_of(edit.value);
            if size > room {
                tail = list.lengthen(chain, tail, first_ordinal.saturating_add(appended))?;
                room = LIST_BYTES;
            }
            room -= size;
            self.ops.push((tail.held, Op::Append(edit.value)));
        }
        list.stub.count.set(list.stub.count.get().wrapping_add(added.len() as u64));
        Ok(())
    }

    fn plan_inline(&mut self, chain: &mut Chain, values: &mut Values<'e>) -> Result<()> {
        for edit in &values.added {
            // A value that replaces one of its length needs neither room nor a new slot.
            let load = match values.dropped.iter().position(|old| old.bytes == edit.value.len()) {
                Some(at) => {
                    let old = values.dropped.swap_remove(at);
                    self.ops.push((old.held, Op::Overwrite(old.offset, edit.value)));
                    old.load
                }
                None => self.place(chain, edit)?,
            };
            values.stored.inline_count += 1;
            values.stored.inline_load += load;
        }
        for old in &values.dropped {
            self.ops.push((old.held, Op::Remove(old.slot)));
            self.load -= old.load;
        }
        Ok(())
    }

    /// Finds a page for a new entry, and returns the load that it adds.
    #[inline]
    fn place(&mut self, chain: &mut Chain, edit: &'e Edit<'e>) -> Result<i64> {
        let size = edit.entry().size();
        self.inserts.push((chain.place(size)?, edit));
        self.load += load_of(size);
        Ok(load_of(size))
    }
}
