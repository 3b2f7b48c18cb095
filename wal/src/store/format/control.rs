//! What the control file says: the last checkpoint, and the little else that is not in the log.

use std::collections::{BTreeMap, BTreeSet};

use pagecache::{FileId, Lsn};
use zerocopy::little_endian::{I64, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::file::{FileEntry, Logging, Tally};
use super::free_pages::FreePages;
use super::timelines::Timelines;
use super::wire::{Input, Malformed, put_number, put_string};
use crate::LogId;
use crate::checksum::crc;
use crate::store::redo::FileKind;

/// What the directory was last used as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Closed = 1,
    Running = 2,
    Backup = 3,
    Standby = 4,
    Salvaging = 5,
    /// A backup is being written to it.
    Copying = 6,
}

/// The files as they were at a redo point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    pub redo: Lsn,
    /// The highest file id ever used.
    pub last_file: FileId,
    /// In the order of their ids.
    pub files: Vec<FileEntry>,
    /// Removed files that may still have their name in the directory.
    pub removed: BTreeSet<FileId>,
    /// Where the first record starts of a long change that had not ended.
    pub long_from: Option<Lsn>,
}

impl Checkpoint {
    /// From where on recovery needs the log.
    pub fn log_start(&self) -> Lsn {
        self.long_from.unwrap_or(self.redo)
    }

    pub fn lists(&self, file: FileId) -> bool {
        self.files.binary_search_by_key(&file, |entry| entry.id).is_ok()
    }

    pub fn empty_unlogged_files(&mut self) {
        for file in self.files.iter_mut().filter(|file| file.logging == Logging::Unlogged) {
            (file.pages, file.tallies, file.free) = Default::default();
        }
    }
}

/// Names one state of the table of page versions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct VersionsDigest {
    pub blocks: U32,
    /// The checksum of the blocks' checksums.
    checksum: U32,
}

impl VersionsDigest {
    pub fn of(checksums: &[U32]) -> Self {
        Self { blocks: (checksums.len() as u32).into(), checksum: crc(checksums.as_bytes()).into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Control {
    pub state: State,
    pub log_id: LogId,
    /// The log is known to be durable up to here.
    pub log_end_min: Lsn,
    pub checkpoint: Checkpoint,
    pub timelines: Timelines,
    /// Where each standby needs the log from.
    pub kept: BTreeMap<String, Lsn>,
    /// `None` until the versions of the pages have been saved.
    pub versions: Option<VersionsDigest>,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    log_id: U64,
    log_end_min: U64,
    redo: U64,
    last_file: U32,
    state: u8,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct FileHead {
    id: U32,
    pages: U32,
    tallies: [I64; Tally::COUNT],
    kind: U16,
    unlogged: u8,
}

static_assertions::assert_eq_size!(Head, [u8; 29]);
static_assertions::assert_eq_size!(FileHead, [u8; 43]);

impl Control {
    /// The most that such a file takes in the control file, with its share of the counts.
    pub fn file_bytes_max(name: &str, pages: u32) -> usize {
        size_of::<FileHead>() + name.len() + 4 + FreePages::bytes_max(pages)
    }

    pub fn without_files(&self) -> Self {
        let (timelines, kept) = (self.timelines.clone(), self.kept.clone());
        Self { checkpoint: Checkpoint::default(), timelines, kept, ..*self }
    }

    pub fn encode(&self) -> Vec<u8> {
        let head = Head {
            log_id: self.log_id.get().into(),
            log_end_min: self.log_end_min.get().into(),
            redo: self.checkpoint.redo.get().into(),
            last_file: self.checkpoint.last_file.get().into(),
            state: self.state as u8,
        };
        let mut out = head.as_bytes().to_vec();
        put_number(&mut out, self.checkpoint.files.len() as u64);
        for file in &self.checkpoint.files {
            let head = FileHead {
                id: file.id.get().into(),
                pages: file.pages.into(),
                tallies: file.tallies.map(I64::new),
                kind: file.kind.get().into(),
                unlogged: (file.logging == Logging::Unlogged).into(),
            };
            out.extend_from_slice(head.as_bytes());
            put_string(&mut out, file.name.as_bytes());
        }
        self.timelines.encode(&mut out);
        put_number(&mut out, self.kept.len() as u64);
        for (name, from) in &self.kept {
            put_string(&mut out, name.as_bytes());
            put_number(&mut out, from.get());
        }
        out.push(self.versions.is_some().into());
        out.extend_from_slice(self.versions.unwrap_or_default().as_bytes());
        put_number(&mut out, self.checkpoint.removed.len() as u64);
        self.checkpoint.removed.iter().for_each(|file| put_number(&mut out, file.get().into()));
        self.checkpoint.files.iter().for_each(|file| file.free.encode(&mut out));
        // Always as wide, for a checkpoint must find room on a full disk.
        let long_bytes = self.checkpoint.redo.get() - self.checkpoint.log_start().get();
        out.extend_from_slice(&long_bytes.to_le_bytes());
        // Each open adds a timeline, and must be able to on a full disk.
        out.resize(out.len() + self.timelines.spare_bytes(), 0);
        out
    }

    pub fn decode(mut input: Input<'_>, format_version: u32) -> Result<Self, Malformed> {
        use State::{Backup, Closed, Copying, Running, Salvaging, Standby};
        let head: Head = input.fixed()?;
        let state = [Closed, Running, Backup, Standby, Salvaging, Copying]
            .into_iter()
            .find(|&state| state as u8 == head.state)
            .ok_or(Malformed("unknown state"))?;
        let files = (0..input.number::<u32>()?).map(|_| decode_file(&mut input));
        let mut files = files.collect::<Result<Vec<_>, _>>()?;
        let timelines = Timelines::decode(&mut input)?;
        let kept = (0..input.number::<u32>()?)
            .map(|_| Ok((input.text()?.to_owned(), Lsn::new(input.number()?))))
            .collect::<Result<_, _>>()?;
        let (mut versions, mut removed, mut long_from) = (None, BTreeSet::new(), None);
        // Version 1 ends here, which is all that sets it apart.
        if format_version > 1 {
            versions = (input.byte()? != 0).then_some(input.fixed()?);
            let ids = (0..input.number::<u32>()?).map(|_| input.number().map(FileId::new));
            removed = ids.collect::<Result<_, _>>()?;
            for file in &mut files {
                file.free = FreePages::decode(&mut input, file.pages)?;
            }
            let long_bytes = input.fixed::<U64>()?.get();
            let from = head.redo.get().checked_sub(long_bytes);
            let from = from.ok_or(Malformed("a long change starts before the log"))?;
            long_from = (long_bytes > 0).then_some(Lsn::new(from));
        }
        let (redo, last_file) = (Lsn::new(head.redo.get()), FileId::new(head.last_file.get()));
        Ok(Self {
            state,
            log_id: LogId::new(head.log_id.get()),
            log_end_min: Lsn::new(head.log_end_min.get()),
            checkpoint: Checkpoint { redo, last_file, files, removed, long_from },
            timelines,
            kept,
            versions,
        })
    }
}

fn decode_file(input: &mut Input<'_>) -> Result<FileEntry, Malformed> {
    let head: FileHead = input.fixed()?;
    Ok(FileEntry {
        id: FileId::new(head.id.get()),
        name: input.text()?.to_owned(),
        kind: FileKind::new(head.kind.get()),
        logging: if head.unlogged == 0 { Logging::Logged } else { Logging::Unlogged },
        pages: head.pages.get(),
        tallies: head.tallies.map(I64::get),
        free: FreePages::default(),
    })
}
