//! Upgrading an index in place. Each step leaves one that can be read, and whose upgrade can go on.

use std::mem::offset_of;

use pagecache::{Body, PageNo};
use wal::{Change, StoreError};
use zerocopy::IntoBytes;

use super::bitmap;
use super::list::ListStub;
use super::list_page::ListPage;
use crate::bucket::{Buckets, Chain, InChain};
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::{
    DEAD_BYTES, FORMAT_VERSION, Key, Kind, Link, META_PAGE, Meta, Payload, is_fixed, ops,
};
use crate::space::Step;
use crate::tree::Tree;
use crate::values::{Pages, Value};

/// Hands the free pages to the store, and turns each list into a tree.
#[cold]
pub(crate) fn upgrade(buckets: &Buckets) -> Result<()> {
    hand_over_free_pages(&buckets.file)?;
    if buckets.file.is_current() {
        return Ok(());
    }
    buckets.for_each_chain(convert_lists)?;
    with_meta(&buckets.file, |_, meta| {
        meta.is_upgrading = 0;
        Ok(())
    })?;
    buckets.meta().map(drop)
}

/// As much of [`upgrade`] as a change to `keys` needs.
#[cold]
pub(crate) fn upgrade_keys<'k>(
    buckets: &Buckets,
    mut keys: impl Iterator<Item = &'k [u8]>,
) -> Result<()> {
    hand_over_free_pages(&buckets.file)?;
    let hash = |key| buckets.file.settings.hash(key);
    keys.try_for_each(|key| buckets.with_chain(hash(key), |chain, _| convert_list(chain, key)))
}

/// It takes no new page, so it works on a full disk.
fn hand_over_free_pages(file: &IndexFile) -> Result<()> {
    if !file.is_of_version_1()? {
        return Ok(());
    }
    for at in bitmap::all(file.page_count()) {
        with_meta(file, |change, meta| {
            if meta.version == 1 {
                free_marked(file, change, at, meta)?;
            }
            Ok(())
        })?;
    }
    with_meta(file, |change, meta| {
        if meta.version == 1 {
            bitmap::spare(file, meta).try_for_each(|page| file.free(change, page))?;
            // This tally counted something else.
            change.tally(file, DEAD_BYTES, file.tally(DEAD_BYTES).wrapping_neg());
            (meta.version, meta.is_upgrading) = (FORMAT_VERSION.into(), 1);
        }
        Ok(())
    })
}

/// Frees the pages that the bitmap `at` marks, and clears it. Those of a damaged one stay unused.
fn free_marked<'a>(
    file: &'a IndexFile,
    change: &mut Change<'a>,
    at: PageNo,
    meta: &Meta,
) -> Result<()> {
    let marked = look(file, at, |body| Vec::from_iter(bitmap::marked(at, body)))?;
    for page in marked.into_iter().flatten().filter(|page| page.get() < meta.pages.get()) {
        // One wrong bit must not destroy entries, nor a bad sector in a free page stop all writes.
        if !is_fixed(page) && look(file, page, |body| Kind::Plain.is(body))? != Some(false) {
            file.free(change, page)?;
        }
    }
    Ok(change.latch_blank(file, at).map(drop)?)
}

/// `None` if the page is damaged, or is no bitmap and cannot be read.
fn look<T>(file: &IndexFile, page: PageNo, visit: impl FnOnce(&Body) -> T) -> Result<Option<T>> {
    match file.read(page).map_err(Error::from) {
        Err(error) if error.is_damage() => Ok(None),
        Err(Error::Store(StoreError::Pool(pagecache::Error::Io { .. })))
            if !is_fixed(page) && file.store.is_writable() =>
        {
            Ok(None)
        }
        body => Ok(Some(visit(&*body?))),
    }
}

/// Commits what `stage` stages and makes of the metapage.
fn with_meta<'a>(
    file: &'a IndexFile,
    stage: impl Fn(&mut Change<'a>, &mut Meta) -> Result<()>,
) -> Result<()> {
    file.retry_for_space(|| {
        let mut change = file.change();
        let held = change.latch(file, META_PAGE)?;
        let mut meta = *Meta::of(change.page(held)).map_err(file.blame(META_PAGE))?;
        stage(&mut change, &mut meta)?;
        change.write(held, 0, meta.as_bytes());
        Ok(change.commit_step().map(drop)?)
    })
}

fn convert_lists(chain: &mut Chain) -> Result<()> {
    let keys = chain.collect(|_, page| {
        let mut keys = Vec::new();
        for found in page.entries() {
            if let (Key::Inline(key), Payload::List(_)) =
                found.map(|it| (it.entry.key, it.entry.payload))?
            {
                keys.push(key.to_vec());
            }
        }
        Ok(keys)
    })?;
    keys.iter().try_for_each(|key| convert_list(chain, key))
}

fn convert_list(chain: &mut Chain, key: &[u8]) -> Result<()> {
    while convert_page(chain, key)? {}
    Ok(())
}

/// Moves the values in the first page of a list to the key's tree, one in each step, and frees the
/// page. Returns whether the list has more.
fn convert_page(chain: &mut Chain, key: &[u8]) -> Result<bool> {
    let file = chain.file;
    let Some((_, stub)) = find_stub(chain, key)? else { return Ok(false) };
    let head = stub.head.get().unwrap_or_default();
    let page = chain.look(head, |body| ListPage::of(body, stub.id.get()).cloned())?;
    let mut values = page.values_from(stub.floor.get()).take_while(|_| stub.count != 0).peekable();
    let mut tree = values.peek().map(|_| Tree::find_or_create(chain, key)).transpose()?;
    let Some((at, mut stub)) = find_stub(chain, key)? else { return Ok(false) };
    while let (Some(tree), Some(value)) = (&mut tree, values.next()) {
        let (ordinal, value) = value.map_err(file.blame(head))?;
        stub.count.set(stub.count.get().saturating_sub(1));
        stub.floor.set(ordinal.saturating_add(1));
        let write_stub = |step: &mut Step| step.change.write(at.held, at.offset, stub.as_bytes());
        tree.move_in(chain, key, Value::Bytes(value), write_stub)?;
    }
    let head = file.latch(chain.change, head)?;
    let mut step = chain.step();
    match page.next() {
        Some(next) => {
            let offset = at.offset + offset_of!(ListStub, head);
            step.change.write(at.held, offset, Link::to(Some(next)).as_bytes());
        }
        None => {
            ops::remove(step.change, at.held, at.slot);
            step.add_totals((stub.count.get() as i64).wrapping_neg(), -at.load);
        }
    }
    step.free(head)?;
    step.commit()?;
    chain.reset();
    Ok(page.next().is_some())
}

/// Stages the removal of all values in the list of `key`, which takes no new page. Returns their number.
pub(crate) fn stage_emptying(chain: &mut Chain, key: &[u8]) -> Result<u64> {
    let Some((at, stub)) = find_stub(chain, key)? else { return Ok(0) };
    let end = chain.look(stub.tail.get().unwrap_or_default(), |body| {
        Ok(ListPage::of(body, stub.id.get())?.ordinals().end)
    })?;
    let emptied = ListStub { count: 0.into(), floor: end.into(), ..stub };
    chain.change.write(at.held, at.offset, emptied.as_bytes());
    chain.change.touch(chain.primary().held);
    Ok(stub.count.get())
}

/// Keeps the stub's page latched.
fn find_stub(chain: &mut Chain, key: &[u8]) -> Result<Option<(InChain, ListStub)>> {
    let (hash, mut stub) = (chain.file.settings.hash(key), None);
    chain.search(None, |at, page| {
        let mut keep = false;
        for found in page.find(hash, key) {
            let found = found?;
            if let (Key::Inline(_), Payload::List(bytes)) = (found.entry.key, found.entry.payload) {
                (stub, keep) = (Some((InChain::of(at.held, &found), ListStub::of(bytes))), true);
            }
        }
        Ok(keep)
    })?;
    Ok(stub)
}
