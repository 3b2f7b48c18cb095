//! Names, in the cache and on the disk, and the files that they lead to.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;

use super::content::Content;
use super::paths::{absolute, follow_move, lies_in};
use super::{Survivors, Unsynced};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Inode(u64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Entry {
    Dir,
    File(Inode),
}

/// Directories are never removed, and move only all at once, so a whole path can stand for a name.
type Names = BTreeMap<Arc<Path>, Entry>;

/// One atomic change of names: `path` gets `entry`, and `old_path` is removed.
#[derive(Clone)]
struct NameChange {
    path: Arc<Path>,
    entry: Option<Entry>,
    old_path: Option<Arc<Path>>,
}

impl NameChange {
    fn paths(&self) -> impl Iterator<Item = &Arc<Path>> {
        self.old_path.iter().chain([&self.path])
    }

    fn apply(&self, names: &mut Names) {
        self.paths().for_each(|path| _ = names.remove(path));
        names.extend(self.entry.map(|entry| (Arc::clone(&self.path), entry)));
    }
}

#[derive(Clone)]
struct Node {
    path: Arc<Path>,
    content: Arc<Content>,
}

#[derive(Clone)]
pub(super) struct Tree {
    cache: Names,
    disk: Names,
    unsynced: Vec<NameChange>,
    nodes: BTreeMap<Inode, Node>,
    inodes_made: u64,
}

impl Tree {
    pub fn new() -> Self {
        let root = Names::from([(absolute(Path::new("/")), Entry::Dir)]);
        let (unsynced, nodes) = Default::default();
        Self { cache: root.clone(), disk: root, unsynced, nodes, inodes_made: 0 }
    }

    pub fn path(&self, inode: Inode) -> &Arc<Path> {
        &self.nodes[&inode].path
    }

    pub fn content(&self, inode: Inode) -> &Content {
        &self.nodes[&inode].content
    }

    pub fn content_mut(&mut self, inode: Inode) -> &mut Content {
        Arc::make_mut(&mut self.node_mut(inode).content)
    }

    fn node_mut(&mut self, inode: Inode) -> &mut Node {
        self.nodes.get_mut(&inode).expect("a file is kept while a name or a handle leads to it")
    }

    fn find(&self, path: &Path) -> io::Result<Entry> {
        if let Some(&entry) = self.cache.get(path) {
            return Ok(entry);
        }
        self.check_parent(path)?;
        Err(ErrorKind::NotFound.into())
    }

    pub fn find_file(&self, path: &Path) -> io::Result<Inode> {
        match self.find(&absolute(path))? {
            Entry::File(inode) => Ok(inode),
            Entry::Dir => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn check_dir(&self, path: &Path) -> io::Result<()> {
        match self.find(path)? {
            Entry::Dir => Ok(()),
            Entry::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn check_parent(&self, path: &Path) -> io::Result<()> {
        path.parent().map_or(Ok(()), |parent| self.check_dir(parent))
    }

    pub fn has(&self, path: &Path) -> bool {
        self.cache.contains_key(path)
    }

    fn check_free(&self, path: &Path) -> io::Result<()> {
        if self.has(path) { Err(ErrorKind::AlreadyExists.into()) } else { self.check_parent(path) }
    }

    pub fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        self.check_dir(dir)?;
        let children = self.cache.keys().filter(|path| lies_in(path, dir));
        Ok(children.filter_map(|path| path.file_name()).map(OsString::from).collect())
    }

    pub fn named_files(&self) -> impl Iterator<Item = Inode> {
        self.cache.values().filter_map(Entry::inode)
    }

    pub fn file_paths(&self) -> Vec<PathBuf> {
        self.named_files().map(|inode| self.path(inode).to_path_buf()).collect()
    }

    /// A new file that no name leads to; `path` only labels its I/O.
    pub fn create_unnamed(&mut self, path: &Arc<Path>) -> Inode {
        self.inodes_made += 1;
        let inode = Inode(self.inodes_made);
        self.nodes.insert(inode, Node { path: Arc::clone(path), content: Arc::default() });
        inode
    }

    pub fn create_file(&mut self, path: &Arc<Path>) -> io::Result<Inode> {
        self.check_free(path)?;
        let inode = self.create_unnamed(path);
        self.change(path, Some(Entry::File(inode)), None);
        Ok(inode)
    }

    pub fn create_dir(&mut self, path: &Arc<Path>) -> io::Result<()> {
        self.check_free(path)?;
        self.change(path, Some(Entry::Dir), None);
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Arc<Path>) -> io::Result<()> {
        let inode = self.find_file(from)?;
        self.check_parent(to)?;
        if self.cache.get(to) == Some(&Entry::Dir) {
            return Err(ErrorKind::IsADirectory.into());
        }
        self.node_mut(inode).path = Arc::clone(to);
        self.change(to, Some(Entry::File(inode)), Some(absolute(from)));
        Ok(())
    }

    /// Moves a directory at once and durably.
    pub fn move_dir(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.check_dir(from)?;
        self.check_free(to)?;
        let follow = |path: &mut Arc<Path>| follow_move(path, from, to);
        for names in [&mut self.cache, &mut self.disk] {
            let mut entries = Vec::from_iter(mem::take(names));
            entries.iter_mut().for_each(|(path, _)| follow(path));
            names.extend(entries);
        }
        for change in &mut self.unsynced {
            change.old_path.iter_mut().chain([&mut change.path]).for_each(follow);
        }
        self.nodes.values_mut().for_each(|node| follow(&mut node.path));
        Ok(())
    }

    pub fn remove(&mut self, path: &Arc<Path>) -> io::Result<()> {
        self.find_file(path)?;
        self.change(path, None, None);
        Ok(())
    }

    fn change(&mut self, path: &Arc<Path>, entry: Option<Entry>, old_path: Option<Arc<Path>>) {
        let change = NameChange { path: Arc::clone(path), entry, old_path };
        change.apply(&mut self.cache);
        self.unsynced.push(change);
    }

    pub fn sync_dir(&mut self, dir: &Path) -> io::Result<()> {
        self.check_dir(dir)?;
        self.store_names(|change| change.paths().any(|path| path.parent() == Some(dir)));
        Ok(())
    }

    /// Stores the chosen changes, and the earlier changes to the same names that they rest on.
    fn store_names(&mut self, mut choose: impl FnMut(&NameChange) -> bool) {
        let mut needed = BTreeSet::new();
        let mut stored = Vec::new();
        for change in mem::take(&mut self.unsynced).into_iter().rev() {
            if change.paths().any(|path| needed.contains(path)) || choose(&change) {
                needed.extend(change.paths().cloned());
                stored.push(change);
            } else {
                self.unsynced.push(change);
            }
        }
        self.unsynced.reverse();
        stored.iter().rev().for_each(|change| change.apply(&mut self.disk));
    }

    pub fn cut_power(&mut self, survivors: &Survivors, rng: &mut Rng) {
        let mut chooser = survivors.chooser(rng);
        self.store_names(|change| chooser.version(Unsynced::Name(&change.path), 1).is_some());
        self.unsynced.clear();
        for node in self.nodes.values_mut().filter(|node| !node.content.is_synced()) {
            Arc::make_mut(&mut node.content).cut_power(&node.path, &mut survivors.chooser(rng));
        }

        // Parents sort first, so a lost directory takes all below it along.
        let mut dirs: Vec<Arc<Path>> = Vec::new();
        self.disk.retain(|path, entry| {
            let is_kept = dirs.is_empty() || dirs.iter().rev().any(|dir| lies_in(path, dir));
            if is_kept && let Entry::Dir = entry {
                dirs.push(Arc::clone(path));
            }
            is_kept
        });
        self.cache = self.disk.clone();
        for (path, inode) in self.disk.iter().filter_map(|(path, it)| Some((path, it.inode()?))) {
            self.nodes.get_mut(&inode).expect("a name keeps its file").path = Arc::clone(path);
        }
        self.forget_unreachable([]);
    }

    /// Frees the files that are not `open`, and that no name leads to or could after a power cut.
    pub fn forget_unreachable(&mut self, open: impl IntoIterator<Item = Inode>) {
        let entries = self.disk.values().chain(self.unsynced.iter().flat_map(|new| &new.entry));
        let reachable: BTreeSet<Inode> = entries.filter_map(Entry::inode).chain(open).collect();
        self.nodes.retain(|inode, _| reachable.contains(inode));
    }
}

impl Entry {
    fn inode(&self) -> Option<Inode> {
        match *self {
            Self::File(inode) => Some(inode),
            Self::Dir => None,
        }
    }
}
