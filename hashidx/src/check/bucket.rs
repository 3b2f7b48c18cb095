//! Verifying one latched bucket, with its trees and its records.

use std::collections::HashSet;

use pagecache::PageNo;

use super::findings::Findings;
use crate::bucket::BucketView;
use crate::error::Result;
use crate::format::{
    BranchPage, ChainPage, Found, Fragment, Key, KeyHash, Owner, PART_BYTES, PartPage, Payload,
    Pointer, Stub, Tag, Totals, ValueHash, ValueHasher, ValuePage, copies,
};
use crate::tree::MEMBER_BYTES_MAX;
use crate::v1::ListStub;
use crate::values::{Pages, Record};

const HASHED_BYTES: usize = 64 * PART_BYTES;

pub(super) fn check(bucket: &BucketView<'_>, findings: &mut Findings) -> Result<()> {
    let (file, mut trees, mut lists) = (bucket.file, HashSet::new(), HashSet::new());
    let walk = bucket.search(|at, page| {
        if !findings.claim(at) {
            return Ok(Some(()));
        }
        for found in entries_of(bucket, at, page)? {
            let hash = file.settings.hash_of(found.entry.key);
            findings.totals = findings.totals + Totals::of(&found);
            file.ensure(bucket.range.covers(hash), at, "it holds an entry of another bucket")?;
            check_reachable(bucket, (at, page), &found, Tag::of(hash))?;
            findings.attempt(|findings| {
                let key = match found.entry.key.pointer() {
                    Some(pointer) => check_record(bucket, findings, hash, pointer)?.0,
                    None if matches!(found.entry.payload, Payload::Value(_)) => return Ok(()),
                    None => found.entry.key.bytes().to_vec(),
                };
                match found.entry.payload {
                    Payload::Value(value) => {
                        file.ensure(value.is_empty(), at, "an entry has two values")
                    }
                    Payload::Tree(stub) => {
                        file.ensure(trees.insert(key.clone()), at, "a key has two trees")?;
                        TreeCheck { bucket, key: (hash, &key), stub, pages: 0, count: 0 }
                            .run(findings, at)
                    }
                    Payload::List(stub) => {
                        file.ensure(lists.insert(key), at, "a key has two lists")?;
                        ListStub::of(stub).verify(bucket, at, |page| findings.claim(page))
                    }
                }
            })?;
        }
        Ok(None)
    });
    walk.map(drop)
}

/// Verifies a chain page or a leaf, and starts to load its records.
fn entries_of<'p>(
    bucket: &BucketView<'_>,
    at: PageNo,
    page: &'p ChainPage,
) -> Result<Vec<Found<'p>>> {
    let entries = page.verify().and_then(|()| page.entries().collect::<Result<Vec<_>, _>>());
    let entries = entries.map_err(bucket.file.blame(at))?;
    bucket.read_records_ahead(entries.iter().filter_map(|found| found.entry.key.pointer()));
    Ok(entries)
}

fn check_reachable(
    bucket: &BucketView<'_>,
    (at, page): (PageNo, &ChainPage),
    found: &Found<'_>,
    tag: Tag,
) -> Result<()> {
    let file = bucket.file;
    file.ensure(
        page.leads_to(tag, found.slot),
        at,
        "it holds an entry that a lookup would not find",
    )?;
    file.ensure(!found.entry.is_too_large(), at, "it holds an entry past the size limit")
}

/// Reads all of a record whose key has `hash`. Returns that key, and the hash of its value.
fn check_record(
    mut bucket: &BucketView<'_>,
    findings: &mut Findings,
    hash: KeyHash,
    pointer: Pointer,
) -> Result<(Vec<u8>, ValueHash)> {
    let (file, pages, at) = (bucket.file, &mut bucket, pointer.first.page);
    let record = Record::load(pages, pointer)?;
    pointer.extents().for_each(|extent| findings.claim_fragment(extent));
    let key = record.key(pages)?.into_owned();
    file.ensure(file.settings.hash(&key) == hash, at, "a pointer leads to another key's record")?;

    let (mut hasher, len) = (ValueHasher::new(file.settings.seed), record.shape().value_bytes());
    for start in (0..len).step_by(HASHED_BYTES) {
        hasher.add(&record.value(pages, start..len.min(start + HASHED_BYTES))?);
    }
    let expected = Owner { key: hash, value: hasher.finish() };
    for extent in pointer.extents() {
        let is_right =
            pages.look(extent.page, |body| match ValuePage::of(body)?.at(extent)? {
                Fragment::Wide { owner, .. } => Ok(owner == expected),
                Fragment::Narrow { value, .. } => {
                    Ok(file.settings.checksum(value) == pointer.checksum)
                }
            })?;
        file.ensure(is_right, extent.page, "a record's bytes do not give its hashes")?;
    }
    record.for_each_link(pages, |pages, link| {
        pages.look(link.to, |body| PartPage::of(body, link.header).map(drop))?;
        findings.claim(link.to);
        Ok(())
    })?;
    Ok((key, expected.value))
}

struct TreeCheck<'a> {
    bucket: &'a BucketView<'a>,
    key: (KeyHash, &'a [u8]),
    stub: &'a Stub,
    pages: u32,
    count: u64,
}

/// The hashes from the first up to the second, if there is one.
type Bounds = (ValueHash, Option<ValueHash>);

impl TreeCheck<'_> {
    fn run(mut self, findings: &mut Findings, home: PageNo) -> Result<()> {
        let (file, stub) = (self.bucket.file, self.stub);
        let root = stub.root.get().ok_or_else(|| file.corrupt(home, "a stub has no root"))?;
        let found_before = findings.count();
        findings.empty_trees += i64::from(stub.count == 0);
        self.check_page(findings, root, (stub.pages == 1).then_some(0), Default::default())?;
        let saw_all = findings.count() == found_before;
        let agrees = stub.pages == self.pages && (stub.count == self.count || stub.count == 0);
        file.ensure(agrees || !saw_all, home, "a stub disagrees with its tree")
    }

    fn check_page(
        &mut self,
        findings: &mut Findings,
        at: PageNo,
        level: Option<u8>,
        bounds: Bounds,
    ) -> Result<()> {
        let (file, id) = (self.bucket.file, self.stub.id.get());
        let body = Box::new({ self.bucket }.look(at, |body| Ok(*body))?);
        if !findings.claim(at) {
            return Ok(());
        }
        self.pages += 1;
        if level == Some(0) {
            let leaf = ChainPage::leaf(&body, id).map_err(file.blame(at))?;
            return self.check_leaf(findings, at, leaf, bounds);
        }
        let branch = BranchPage::of(&body, id).map_err(file.blame(at))?;
        file.ensure(level.is_none_or(|it| it == branch.level), at, "it is on the wrong level")?;
        let starts = || branch.children.iter().map(|child| child.start());
        let is_in_order = starts().next() == Some(bounds.0)
            && starts().chain(bounds.1).is_sorted_by(|a, b| a < b);
        file.ensure(is_in_order, at, "its children are out of order")?;
        let ends = starts().skip(1).map(Some).chain([bounds.1]);
        for (child, end) in branch.children.iter().zip(ends) {
            let (level, bounds) = (Some(branch.level - 1), (child.start(), end));
            findings.attempt(|findings| self.check_page(findings, child.page(), level, bounds))?;
        }
        Ok(())
    }

    fn check_leaf(
        &mut self,
        findings: &mut Findings,
        at: PageNo,
        leaf: &ChainPage,
        (start, end): Bounds,
    ) -> Result<()> {
        let (bucket, file, mut inline) = (self.bucket, self.bucket.file, HashSet::new());
        for found in entries_of(bucket, at, leaf)? {
            let (member, hash) = (found.entry, file.settings.member_hash(found.entry.key));
            let is_within = hash >= start && end.is_none_or(|end| hash < end);
            file.ensure(is_within, at, "it holds a value of another leaf")?;
            check_reachable(bucket, (at, leaf), &found, Tag::of_member(hash))?;
            self.count = self.count.wrapping_add(copies(&member).map_err(file.blame(at))?);
            if let Key::Inline(value) = member.key {
                let is_sound = value.len() <= MEMBER_BYTES_MAX && inline.insert(value);
                file.ensure(is_sound, at, "it holds a value twice, or one past the size limit")?;
            }
            let Some(pointer) = member.key.pointer() else { continue };
            findings.attempt(|findings| {
                let (key, value) = check_record(bucket, findings, self.key.0, pointer)?;
                file.ensure(key == self.key.1 && value == hash, at, "it points to a foreign record")
            })?;
        }
        Ok(())
    }
}
