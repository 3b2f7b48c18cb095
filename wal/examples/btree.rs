//! A crash-safe B+tree of byte keys and values, built on a `Store`.
//!
//! `cargo run -p dbparts-wal --example btree -- DIR [KEY=VALUE...]` inserts the pairs, all or none,
//! and prints the tree.
//!
//! A tree is only a handle to a file, and the handle decides what it shows: the present, a snapshot,
//! or a long change. So the code below has no versions and no undo of its own.
//!
//! A node is its level, the length of its entries, and those entries in the order of their keys.
//! Leaves have level 0. In a branch each value is a child, and its key the least that the child may
//! hold. The root is always a branch, and never moves. Latches are taken from the root down.

use std::error::Error;
use std::ops::{Bound, RangeBounds};

use pagecache::{BODY_BYTES, Body, PageNo};
use wal::{
    BadOp, Change, Durability, FileKind, Held, Logging, LongChange, Redo, Store, StoreError,
    StoreFile, StoreOptions, Tally,
};

/// The most bytes of a key and its value together.
pub const PAIR_BYTES_MAX: usize = 1024;

const KIND: FileKind = FileKind::new(1001);
const KEYS: Tally = Tally::new(0);
const ROOT: PageNo = PageNo::new(0);

/// A node's level, and the length of its entries.
const HEADER_BYTES: usize = 3;
/// The lengths of an entry's key and value.
const LENGTHS_BYTES: usize = 4;
/// The longest key may get a page number for its value.
const ENTRY_BYTES_MAX: usize = LENGTHS_BYTES + PAIR_BYTES_MAX + size_of::<u32>();

/// Followed by an entry, which it adds or replaces.
const PUT: u8 = 1;
/// Followed by a key. Makes the node a copy of the source from that key on.
const COPY_FROM: u8 = 2;
/// Followed by a key. Drops the entries from that key on.
const CUT_FROM: u8 = 3;
/// Empties the node, and moves it up a level.
const RAISE: u8 = 4;

/// An ordered map that any number of threads can share.
#[derive(Debug)]
pub struct Tree {
    file: StoreFile,
}

impl Tree {
    /// Opens the tree in `dir`, creating or recovering it as needed.
    pub fn open(options: StoreOptions, dir: &str) -> Result<Self, StoreError> {
        let store = options.redo(KIND, NodeRedo).open(dir)?;
        let file = match store.file("tree") {
            Some(file) => file,
            None => store.create_file("tree", KIND, Logging::Logged)?,
        };
        if !file.is_in_use(ROOT) {
            // The first free page is the root, and a blank page is an empty leaf.
            let mut change = file.change();
            let ((_, root), (leaf, _)) = (change.allocate(&file)?, change.allocate(&file)?);
            change.stage(root, &[&[RAISE]]);
            stage_child(&mut change, root, b"", leaf);
            change.commit()?;
        }
        Ok(Self { file })
    }

    /// The store that the tree is in.
    pub fn store(&self) -> &Store {
        self.file.store()
    }

    /// The tree as it is now, for reading. It holds up no writer.
    pub fn snapshot(&self) -> Self {
        Self { file: self.file.snapshot() }
    }

    /// The tree as a part of `long`. Others see what is inserted there once that commits.
    pub fn within(&self, long: &LongChange) -> Result<Self, StoreError> {
        Ok(Self { file: long.join(&self.file)? })
    }

    /// The number of keys.
    pub fn count(&self) -> i64 {
        self.file.tally(KEYS)
    }

    /// The value of `key`.
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        // Without a snapshot, a long change could commit between a branch and its child.
        let file = self.file.snapshot();
        let mut node = file.read(ROOT)?;
        while level(&node) > 0 {
            node = file.read(child_for(&node, key))?;
        }
        Ok(value_of(&node, key).map(<[u8]>::to_vec))
    }

    /// Shows `visit` the pairs in `range`, in order, as they all were at one moment.
    pub fn scan<'k>(
        &self,
        range: impl RangeBounds<&'k [u8]>,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<(), StoreError> {
        let range = (range.start_bound().cloned(), range.end_bound().cloned());
        self.snapshot().walk(ROOT, range, &mut |node| {
            let pairs = entries(node).filter(|(key, _)| level(node) == 0 && range.contains(key));
            pairs.for_each(|(key, value)| visit(key, value));
        })
    }

    /// The number of nodes that the root leads to, with itself.
    pub fn node_count(&self) -> Result<u32, StoreError> {
        let mut count = 0;
        self.snapshot().walk(ROOT, (Bound::Unbounded, Bound::Unbounded), &mut |_| count += 1)?;
        Ok(count)
    }

    /// Sets the value of `key`.
    pub fn insert(&self, key: &[u8], value: &[u8]) -> Result<(), Box<dyn Error>> {
        if key.len() + value.len() > PAIR_BYTES_MAX {
            return Err("the key and the value are too long".into());
        }
        while !self.try_insert(key, value)? {
            self.split_towards(key)?;
        }
        Ok(())
    }

    /// Inserts all of `pairs` or none, however many nodes that splits.
    pub fn insert_all(
        &self,
        pairs: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>,
    ) -> Result<(), Box<dyn Error>> {
        // An early return drops the change, which rolls it back.
        let long = self.store().long_change()?;
        let tree = self.within(&long)?;
        for (key, value) in pairs {
            tree.insert(key.as_ref(), value.as_ref())?;
        }
        long.commit()?;
        Ok(())
    }

    /// Gives up if the leaf is full. Only the leaf is latched exclusively, so inserts run side by side.
    fn try_insert(&self, key: &[u8], value: &[u8]) -> Result<bool, StoreError> {
        let (file, mut change) = (&self.file, self.file.change());
        let mut node = change.latch_shared(file, ROOT)?;
        while level(change.page(node)) > 0 {
            let (parent, child) = (node, child_for(change.page(node), key));
            node = match level(change.page(parent)) {
                1 => change.latch(file, child)?,
                _ => change.latch_shared(file, child)?,
            };
            // A split needs the parent, so the child is still the right one.
            change.release(parent);
        }
        if is_full(change.page(node)) {
            return Ok(false);
        }
        if value_of(change.page(node), key).is_none() {
            change.tally(file, KEYS, 1);
        }
        stage_put(&mut change, node, key, value);
        change.commit().map(|_| true)
    }

    /// Splits the first full node on the way to `key`. Its parent has room, so one commit does it.
    fn split_towards(&self, key: &[u8]) -> Result<(), StoreError> {
        let (file, mut change) = (&self.file, self.file.change());
        let mut parent = change.latch(file, ROOT)?;
        if is_full(change.page(parent)) {
            // The root's entries move to its only child, which the next call splits.
            let (page, child) = change.allocate(file)?;
            change.stage_from(child, parent, &[&[COPY_FROM]]);
            change.stage(parent, &[&[RAISE]]);
            stage_child(&mut change, parent, b"", page);
        }
        while !change.is_staged() && level(change.page(parent)) > 0 {
            let child = change.latch(file, child_for(change.page(parent), key))?;
            if is_full(change.page(child)) {
                // The log gets the key at which to split, and none of the entries that move.
                let middle = middle_key(change.page(child)).to_vec();
                let (page, sibling) = change.allocate(file)?;
                change.stage_from(sibling, child, &[&[COPY_FROM], &middle]);
                change.stage(child, &[&[CUT_FROM], &middle]);
                stage_child(&mut change, parent, &middle, page);
            } else {
                change.release(std::mem::replace(&mut parent, child));
            }
        }
        // The insert that follows waits for the log.
        change.commit_with(Durability::Buffered).map(drop)
    }

    /// Visits `page` and the nodes below it that may hold keys in `range`, from left to right.
    fn walk(
        &self,
        page: PageNo,
        range: (Bound<&[u8]>, Bound<&[u8]>),
        visit: &mut impl FnMut(&Body),
    ) -> Result<(), StoreError> {
        let node = self.file.read(page)?;
        visit(&node);
        if level(&node) == 0 {
            return Ok(());
        }
        let skipped = match range.0 {
            Bound::Included(start) | Bound::Excluded(start) => {
                entries(&node).skip(1).take_while(|(least, _)| *least <= start).count()
            }
            Bound::Unbounded => 0,
        };
        entries(&node)
            .skip(skipped)
            .take_while(|(least, _)| (Bound::Unbounded, range.1).contains(least))
            .try_for_each(|(_, child)| self.walk(page_in(child), range, visit))
    }
}

fn stage_put(change: &mut Change<'_>, node: Held, key: &[u8], value: &[u8]) {
    let [key_len, value_len] = [key, value].map(|bytes| (bytes.len() as u16).to_le_bytes());
    change.stage(node, &[&[PUT], &key_len, &value_len, key, value]);
}

fn stage_child(change: &mut Change<'_>, branch: Held, least: &[u8], child: PageNo) {
    stage_put(change, branch, least, &child.get().to_le_bytes());
}

/// The only code that changes a node: at commit, in recovery and on a standby.
struct NodeRedo;

impl Redo for NodeRedo {
    fn apply(&self, op: &[u8], node: &mut Body, source: Option<&Body>) -> Result<(), BadOp> {
        let misfit = || BadOp::new("the op does not fit this node");
        let (level, contents) = match (op, source) {
            ([PUT, entry @ ..], None) => {
                let ((key, _), _) = first_entry(entry).ok_or_else(misfit)?;
                let (before, from) = split_at_key(node, key);
                let replaced = first_entry(from).filter(|((found, _), _)| *found == key);
                let after = replaced.map_or(from, |(_, rest)| rest);
                (level(node), [before, entry, after].concat())
            }
            ([COPY_FROM, key @ ..], Some(source)) => {
                (level(source), split_at_key(source, key).1.to_vec())
            }
            ([CUT_FROM, key @ ..], None) => (level(node), split_at_key(node, key).0.to_vec()),
            ([RAISE], None) => (level(node) + 1, Vec::new()),
            _ => return Err(misfit()),
        };
        let [low, high] = (contents.len() as u16).to_le_bytes();
        let bytes = [&[level, low, high], &contents[..]].concat();
        let (used, unused) = node.split_at_mut_checked(bytes.len()).ok_or_else(misfit)?;
        used.copy_from_slice(&bytes);
        // The log leaves zeros out of a page's image.
        unused.fill(0);
        Ok(())
    }
}

/// A key and its value.
type Entry<'a> = (&'a [u8], &'a [u8]);

fn level(node: &Body) -> u8 {
    node[0]
}

fn entry_bytes(node: &Body) -> &[u8] {
    &node[HEADER_BYTES..][..u16::from_le_bytes([node[1], node[2]]).into()]
}

fn is_full(node: &Body) -> bool {
    HEADER_BYTES + entry_bytes(node).len() + ENTRY_BYTES_MAX > BODY_BYTES
}

/// Also gives the bytes that follow it.
fn first_entry(bytes: &[u8]) -> Option<(Entry<'_>, &[u8])> {
    let (&key_len, rest) = bytes.split_first_chunk()?;
    let (&value_len, rest) = rest.split_first_chunk()?;
    let (key, rest) = rest.split_at_checked(u16::from_le_bytes(key_len).into())?;
    let (value, rest) = rest.split_at_checked(u16::from_le_bytes(value_len).into())?;
    Some(((key, value), rest))
}

fn entries(node: &Body) -> impl Iterator<Item = Entry<'_>> {
    let first = first_entry(entry_bytes(node));
    std::iter::successors(first, |(_, rest)| first_entry(rest)).map(|(entry, _)| entry)
}

fn size((key, value): Entry<'_>) -> usize {
    LENGTHS_BYTES + key.len() + value.len()
}

/// The bytes of the entries before `key`, and those of the others.
fn split_at_key<'a>(node: &'a Body, key: &[u8]) -> (&'a [u8], &'a [u8]) {
    let before = entries(node).take_while(|(found, _)| *found < key);
    entry_bytes(node).split_at(before.map(size).sum())
}

/// The key that divides the bytes of a full node in two.
fn middle_key(node: &Body) -> &[u8] {
    let mut passed = 0;
    let middle = entries(node).find(|&entry| {
        passed += size(entry);
        passed > BODY_BYTES / 2
    });
    middle.expect("a full node reaches past its middle").0
}

fn value_of<'a>(leaf: &'a Body, key: &[u8]) -> Option<&'a [u8]> {
    entries(leaf).find(|(found, _)| *found == key).map(|(_, value)| value)
}

fn child_for(branch: &Body, key: &[u8]) -> PageNo {
    let last = entries(branch).take_while(|(least, _)| *least <= key).last();
    page_in(last.expect("a branch starts with the least key that leads to it").1)
}

fn page_in(value: &[u8]) -> PageNo {
    PageNo::new(u32::from_le_bytes(value.try_into().expect("a branch's values are pages")))
}

fn main() -> Result<(), Box<dyn Error>> {
    const USAGE: &str = "usage: btree DIR [KEY=VALUE...]";
    let args = Vec::from_iter(std::env::args().skip(1));
    let (dir, pairs) = args.split_first().ok_or(USAGE)?;
    let pairs: Option<Vec<_>> = pairs.iter().map(|pair| pair.split_once('=')).collect();
    let (pairs, tree) = (pairs.ok_or(USAGE)?, Tree::open(StoreOptions::new(), dir)?);
    tree.insert_all(pairs)?;
    tree.scan(.., |key, value| println!("{}\t{}", key.escape_ascii(), value.escape_ascii()))?;
    println!("{} keys in {} nodes", tree.count(), tree.node_count()?);
    Ok(tree.store().close()?)
}
