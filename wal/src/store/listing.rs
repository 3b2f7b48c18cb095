//! Lists the records of a store's log, for people.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use pagecache::{FileId, Lsn, PageId, PageNo};

use super::error::Result;
use super::format::{
    Action, Basis, ControlFile, Edit, FileEntry, FileOp, Item, Items, Joined, Long, Malformed,
    Record,
};
use super::recovery::{Opening, Purpose};
use super::redo::{FileKind, Handlers};
use super::settings::Settings;
use crate::{Log, Reader};

/// One record of a store's log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordInfo {
    /// Where the record starts.
    pub start: Lsn,
    /// Where it ends, which is its commit's position.
    pub end: Lsn,
    /// What it does, in order.
    pub entries: Vec<RecordEntry>,
}

impl RecordInfo {
    /// The bytes that the record takes: those of its entries, its list of pages and its framing.
    pub fn bytes(&self) -> u64 {
        self.end.get() - self.start.get()
    }
}

/// One thing that a record does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordEntry {
    /// For an op, its [`Redo::name`](crate::Redo::name). Otherwise `image`, `blank`, `write`,
    /// `tally`, `allocate`, `free`, `check`, `create`, `rename`, `grow`, `truncate`, `remove` or
    /// `checkpoint`; or for a long change `join`, `commit` or `rollback`.
    pub name: &'static str,
    /// The file that it concerns.
    pub file: Option<FileId>,
    /// The page that it concerns.
    pub page: Option<PageNo>,
    /// The bytes of log that it takes.
    pub bytes: usize,
}

/// The records of a store's log, oldest first. It ends after its first error.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let dir = scratch.path().join("db");
/// # use wal::{FileKind, Logging};
/// # let store = wal::Store::open(&dir)?;
/// # let file = store.create_file("rows", FileKind::PLAIN, Logging::Logged)?;
/// file.grow_to(1)?;
/// let mut names = Vec::new();
/// for record in store.records()? {
///     names.extend(record?.entries.iter().map(|entry| entry.name));
/// }
/// assert_eq!(names, ["create", "grow"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Records {
    reader: Option<Reader>,
    names: Names,
    _lock: Option<ControlFile>,
}

impl Records {
    pub(super) fn in_dir(settings: &Settings, dir: &Path) -> Result<Self> {
        let opening = Opening::begin(settings, dir, Purpose::List)?;
        let files = &opening.control.checkpoint.files;
        let records = Self::new(&opening.inspect_log()?.open()?, files, &settings.handlers)?;
        Ok(Self { _lock: Some(opening.file), ..records })
    }

    pub(super) fn new(log: &Log, files: &[FileEntry], handlers: &Handlers) -> Result<Self> {
        let kinds = files.iter().map(|file| (file.id, file.kind)).collect();
        let names = Names { kinds, handlers: handlers.clone() };
        Ok(Self { reader: Some(log.read_from(log.start())?), names, _lock: None })
    }

    fn read(&mut self) -> Result<Option<RecordInfo>> {
        let Some(reader) = &mut self.reader else { return Ok(None) };
        let Some(record) = reader.next()? else { return Ok(None) };
        let (start, end) = (record.start(), record.end());
        let entries = self.names.entries(record.bytes()).map_err(|why| why.at(end))?;
        Ok(Some(RecordInfo { start, end, entries }))
    }
}

impl Iterator for Records {
    type Item = Result<RecordInfo>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.reader = None).transpose()
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").finish_non_exhaustive()
    }
}

/// Knows which handler names the ops of which file.
struct Names {
    kinds: BTreeMap<FileId, FileKind>,
    handlers: Handlers,
}

impl Names {
    fn entries(&mut self, record: &[u8]) -> Result<Vec<RecordEntry>, Malformed> {
        let (name, file) = match Record::decode(record)? {
            Record::Change(items) => return self.change(items),
            Record::FileOp(op) => (self.file_op(op), Some(op.file)),
            Record::Checkpoint => ("checkpoint", None),
            Record::Long(Long::Join(bytes)) => ("join", Some(Joined::decode(bytes)?.file)),
            Record::Long(Long::Commit) => ("commit", None),
            Record::Long(Long::RollBack) => ("rollback", None),
        };
        Ok(vec![RecordEntry { name, file, page: None, bytes: record.len() }])
    }

    fn file_op(&mut self, FileOp { file, action }: FileOp<'_>) -> &'static str {
        match action {
            Action::Create { kind, .. } => {
                self.kinds.insert(file, kind);
                "create"
            }
            Action::Grow { .. } => "grow",
            Action::Truncate { .. } => "truncate",
            Action::Remove => "remove",
            Action::Rename { .. } => "rename",
        }
    }

    fn change(&self, mut items: Items<'_>) -> Result<Vec<RecordEntry>, Malformed> {
        let (mut entries, mut listed) = (Vec::new(), Vec::new());
        let (mut current, mut file) = (None, None);
        let mut left = items.bytes_left();
        while let Some(item) = items.next()? {
            let bytes = std::mem::replace(&mut left, items.bytes_left()) - left;
            match item {
                Item::Page(page, _) => current = Some(*listed.push_mut(page)),
                Item::SelectPage(place) => current = listed.get(place as usize).copied(),
                Item::SelectFile(id) => file = Some(id),
                _ => {}
            }
            let page = match item {
                Item::SelectFile(_) | Item::Tally(..) => None,
                Item::Mark { first, .. } => file.map(|file| PageId::new(file, PageNo::new(first))),
                _ => current,
            };
            file = page.map(PageId::file).or(file);
            let name = self.name(item, file);
            let page = page.map(PageId::page);
            entries.extend(name.map(|name| RecordEntry { name, file, page, bytes }));
        }
        Ok(entries)
    }

    fn name(&self, item: Item<'_>, file: Option<FileId>) -> Option<&'static str> {
        Some(match item {
            Item::Page(_, Basis::Earlier) | Item::SelectPage(_) | Item::SelectFile(_) => {
                return None;
            }
            Item::Page(_, Basis::Image(_)) => "image",
            Item::Page(_, Basis::Blank) | Item::Edit(Edit::Clear, _) => "blank",
            Item::Edit(Edit::Write { .. }, _) => "write",
            Item::Edit(Edit::Op(op), _) => {
                let redo = file.and_then(|file| self.handlers.get(*self.kinds.get(&file)?));
                redo.map_or("op", |redo| redo.name(op))
            }
            Item::Tally(..) => "tally",
            Item::Mark { free: false, .. } => "allocate",
            Item::Mark { free: true, .. } => "free",
            Item::Check(_) => "check",
        })
    }
}
