//! The life of a list: made when a key's values outgrow their bucket, packed, freed or dissolved.
//!
//! Values move from the bucket to the end of the list, where they get ordinals that no open stream
//! waits for. Only a compaction moves them back, which dissolves the list.

use pagecache::PageNo;
use zerocopy::IntoBytes;

use super::squeeze::squeeze;
use crate::bucket::{Buckets, Chain, INLINE_LOAD_MAX, KeyEntries, List, for_each_list};
use crate::error::Result;
use crate::file::Latched;
use crate::format::{
    DISSOLVED_LISTS, Entry, ListHeader, ListPage, Payload, SlotSet, Stub, load_of, ops, random,
};
use crate::pairs::Pairs;
use crate::read::StreamSource;
use crate::space::Role;
use crate::write::Count;

/// Packs every list and chain, one bucket at a time, without waiting for those commits.
pub(crate) fn vacuum(buckets: &Buckets, count: &dyn Count) -> Result<()> {
    buckets.for_each_chain(|chain, _| {
        for_each_list(chain, |chain, _, list| tidy(chain, list))?;
        squeeze(chain).map(drop)
    })?;
    count.recount(buckets)
}

/// Packs a key's list, and moves its values there if they are many.
pub(super) fn tidy_key(buckets: &Buckets, key: &[u8]) -> Result<()> {
    buckets.with_chain(buckets.file.settings.hash(key), |chain, _| {
        let entries = KeyEntries::of(chain, key)?;
        if let Some(list) = entries.list {
            tidy(chain, list)?;
        }
        if entries.outgrow_the_bucket() {
            move_to_list(chain, key)?;
            chain.reset();
            squeeze(chain)?;
        }
        Ok(())
    })
}

/// Frees the pages at the head that hold only removed values; with the last goes the stub. Then
/// merges each page into the one before it where their values fit one page.
fn tidy(chain: &mut Chain, mut list: List) -> Result<()> {
    let (mut at, mut walk) = list.latch_head(chain)?;
    while list.stub.count == 0 || chain.list_page(at).ordinals().end <= list.stub.floor.get() {
        let next = walk.next(chain, at)?;
        let mut step = chain.step();
        match next {
            Some(next) => list.set_head(&mut step, next.page),
            None => {
                ops::remove(step.change, list.at.held, list.slot);
                step.add_totals(0, -list.load);
            }
        }
        step.free(at)?;
        step.commit()?;
        let Some(next) = next else { return Ok(()) };
        at = next;
    }
    while let Some(next) = walk.next(chain, at)? {
        if chain.list_page(next).used_bytes() > chain.list_page(at).room() {
            chain.release(std::mem::replace(&mut at, next));
            continue;
        }
        let mut step = chain.step();
        ops::absorb(step.change, at.held, next.held);
        if list.stub.tail.get() == Some(next.page) {
            list.set_tail(&mut step, at.page);
        }
        step.free(next)?;
        step.commit()?;
    }
    chain.release(at);
    Ok(())
}

/// Moves a key's values from the chain to its list, one page's worth at a time.
fn move_to_list(chain: &mut Chain, key: &[u8]) -> Result<()> {
    let tag = chain.tag(key);
    for page in chain.collect(|at, page| Ok(page.find(tag, key).next().map(|_| at)))? {
        let list = KeyEntries::of(chain, key)?.list.map_or_else(|| create(chain, key), Ok)?;
        let source = chain.latch(page)?;
        move_page_to_list(chain, source, key, list)?;
        chain.release(source);
    }
    Ok(())
}

fn create(chain: &mut Chain, key: &[u8]) -> Result<List> {
    let id = random();
    let unlinked = Stub::of_empty_list(id, PageNo::default());
    let size = Entry { key, payload: Payload::Stub(&unlinked) }.size();
    let (tag, home) = (chain.tag(key), chain.place(size)?);
    let mut step = chain.step();
    let fresh = step.allocate(Role::Other)?;
    step.change.write(fresh.held, 0, ListHeader::new(id, 0).as_bytes());
    let stub = Stub::of_empty_list(id, fresh.page);
    ops::insert(step.change, home, tag, Entry { key, payload: Payload::Stub(&stub) });
    step.add_totals(0, load_of(size));
    step.commit()?;
    chain.release(fresh);
    let list = KeyEntries::of(chain, key)?.list;
    list.ok_or_else(|| chain.file.corrupt(chain.primary().page, "its bucket lost a new stub"))
}

fn move_page_to_list(chain: &mut Chain, source: Latched, key: &[u8], mut list: List) -> Result<()> {
    let (mut values, mut slots, mut load) = (Pairs::default(), SlotSet::default(), 0);
    for found in chain.page(source).find(chain.tag(key), key) {
        let found = found.map_err(chain.file.blame(source.page))?;
        if let Payload::Value(value) = found.entry.payload {
            values.push(&[], value);
            slots.add_if(found.slot, true);
            load += load_of(found.bytes.len());
        }
    }
    let mut tail = list.latch_tail(chain)?;
    let page = chain.list_page(tail);
    // What one chain page holds of a key always fits an empty list page.
    if values.iter().map(|(_, value)| ListPage::size_of(value)).sum::<usize>() > page.room() {
        let fresh = list.lengthen(chain, tail, page.ordinals().end)?;
        chain.release(std::mem::replace(&mut tail, fresh));
    }
    let mut step = chain.step();
    values.iter().for_each(|(_, value)| ops::append(step.change, tail.held, value));
    list.set_count(&mut step, list.stub.count.get().wrapping_add(values.len() as u64));
    ops::drop_slots(step.change, source.held, slots);
    step.add_totals(0, -load);
    step.commit()?;
    chain.release(tail);
    Ok(())
}

/// Moves the values of small lists back to their buckets, unless a stream has a list to read.
pub(super) fn dissolve_small_lists(buckets: &Buckets, streams: &StreamSource) -> Result<()> {
    buckets.for_each_chain(|chain, _| {
        if streams.has_unread_lists() {
            return Ok(());
        }
        for_each_list(chain, |chain, key, list| dissolve_if_small(chain, streams, key, list))?;
        squeeze(chain).map(drop)
    })
}

fn dissolve_if_small(
    chain: &mut Chain,
    streams: &StreamSource,
    key: &[u8],
    list: List,
) -> Result<()> {
    let (file, (head, _), mut values) = (chain.file, list.latch_head(chain)?, Pairs::default());
    let page = chain.list_page(head);
    for value in page.values_from(list.stub.floor.get()) {
        values.push(&[], value.map_err(file.blame(head.page))?.1);
    }
    let entries = || values.iter().map(|(_, value)| Entry::of_value(key, value));
    let load: i64 = entries().map(|entry| load_of(entry.size())).sum();
    if page.next().is_some() || load > INLINE_LOAD_MAX && values.len() > 1 {
        chain.release(head);
        return Ok(());
    }
    let are_small = entries().all(|entry| !entry.is_too_large());
    file.ensure(are_small, head.page, "it holds a value past the size limit")?;
    let homes = entries().map(|entry| chain.place(entry.size())).collect::<Result<Vec<_>>>()?;
    let (tag, mut step) = (chain.tag(key), chain.step());
    ops::remove(step.change, list.at.held, list.slot);
    entries().zip(homes).for_each(|(entry, home)| ops::insert(step.change, home, tag, entry));
    step.add_totals(0, load - list.load);
    step.change.tally(file, DISSOLVED_LISTS, 1);
    step.free(head)?;
    streams.commit_dissolved(step)
}
