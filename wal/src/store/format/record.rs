//! The format of the store's log records.
//!
//! A record is one [`FileOp`], a checkpoint marker, a mark of a [`Long`] change, or the [`Item`]s of
//! a change. Each begins with a tag byte, and the commonest items keep their operands in it.

use pagecache::{BODY_BYTES, Body, FileId, PageId, PageNo};

use super::file::{Logging, Tally};
use super::long::Long;
use super::wire::{Input, Malformed, put_number, put_string};
use crate::store::redo::{BadOp, FileKind, Redo};

pub mod tag {
    pub const PAGE: u8 = 1;
    pub const BLANK_PAGE: u8 = 2;
    pub const IMAGED_PAGE: u8 = 3;
    pub const SELECT_PAGE: u8 = 4;
    pub const SELECT_FILE: u8 = 5;
    pub const OP_FROM: u8 = 6;
    pub const WRITE: u8 = 7;
    pub const CLEAR: u8 = 8;
    pub const CHECK: u8 = 9;
    pub const TAKE: u8 = 10;
    pub const FREE: u8 = 11;

    pub const CHECKPOINT: u8 = 32;
    pub const CREATE: u8 = 33;
    pub const CREATE_UNLOGGED: u8 = 34;
    pub const GROW: u8 = 35;
    pub const TRUNCATE: u8 = 36;
    pub const REMOVE: u8 = 37;
    pub const GROW_FREE: u8 = 38;
    pub const RENAME: u8 = 39;
    // 40 to 42 are those of long changes.

    /// Two bits of tally, and four of delta.
    pub const TALLY: u8 = 0x40;
    pub const DELTA_MASK: u8 = 0x0f;
    /// Seven bits of length.
    pub const OP: u8 = 0x80;
    pub const LENGTH_MASK: u8 = 0x7f;
}

/// The record that ends at each redo point.
pub const CHECKPOINT_MARKER: &[u8] = &[tag::CHECKPOINT];

const UNKNOWN_TAG: Malformed = Malformed("an item has an unknown tag");

#[derive(Clone, Copy, Debug)]
pub enum Record<'a> {
    Change(Items<'a>),
    FileOp(FileOp<'a>),
    Checkpoint,
    Long(Long<'a>),
}

impl<'a> Record<'a> {
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        match bytes {
            CHECKPOINT_MARKER => Ok(Self::Checkpoint),
            [tag::CREATE..=tag::RENAME, ..] => FileOp::decode(Input(bytes)).map(Self::FileOp),
            _ => Ok(Long::decode(bytes).map_or(Self::Change(Items(Input(bytes))), Self::Long)),
        }
    }
}

/// A change to the set of files, or to the length of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileOp<'a> {
    pub file: FileId,
    pub action: Action<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    Create {
        name: &'a str,
        kind: FileKind,
        logging: Logging,
    },
    /// The last `free` of the new pages are free.
    Grow {
        pages: u32,
        free: u32,
    },
    Truncate {
        pages: u32,
    },
    Remove,
    Rename {
        name: &'a str,
    },
}

impl<'a> FileOp<'a> {
    pub fn encode(self) -> Vec<u8> {
        let mut out = vec![match self.action {
            Action::Create { logging: Logging::Logged, .. } => tag::CREATE,
            Action::Create { logging: Logging::Unlogged, .. } => tag::CREATE_UNLOGGED,
            Action::Grow { free: 0, .. } => tag::GROW,
            Action::Grow { .. } => tag::GROW_FREE,
            Action::Truncate { .. } => tag::TRUNCATE,
            Action::Remove => tag::REMOVE,
            Action::Rename { .. } => tag::RENAME,
        }];
        put_number(&mut out, self.file.get().into());
        match self.action {
            Action::Create { name, kind, .. } => {
                put_number(&mut out, kind.get().into());
                put_string(&mut out, name.as_bytes());
            }
            Action::Grow { pages, free: 0 } | Action::Truncate { pages } => {
                put_number(&mut out, pages.into());
            }
            Action::Grow { pages, free } => {
                put_number(&mut out, pages.into());
                put_number(&mut out, free.into());
            }
            Action::Remove => {}
            Action::Rename { name } => put_string(&mut out, name.as_bytes()),
        }
        out
    }

    fn decode(mut input: Input<'a>) -> Result<Self, Malformed> {
        let tag = input.byte()?;
        let file = FileId::new(input.number()?);
        let action = match tag {
            tag::CREATE | tag::CREATE_UNLOGGED => Action::Create {
                kind: FileKind::new(input.number()?),
                name: input.text()?,
                logging: if tag == tag::CREATE { Logging::Logged } else { Logging::Unlogged },
            },
            tag::GROW => Action::Grow { pages: input.number()?, free: 0 },
            tag::GROW_FREE => Action::Grow { pages: input.number()?, free: input.number()? },
            tag::RENAME => Action::Rename { name: input.text()? },
            tag::TRUNCATE => Action::Truncate { pages: input.number()? },
            tag::REMOVE => Action::Remove,
            _ => return Err(UNKNOWN_TAG),
        };
        Ok(Self { file, action })
    }
}

/// A part of a change. Its pages are listed in latch order, and are then referred to by their
/// place in that list. Naming or selecting a page makes it and its file the current ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Page(PageId, Basis<'a>),
    SelectPage(u32),
    SelectFile(FileId),
    /// Changes the current page, perhaps reading another.
    Edit(Edit<'a>, Option<u32>),
    /// Adds to a tally of the current file.
    Tally(Tally, i64),
    /// Makes `count` pages of the current file free, or no longer free.
    Mark {
        first: u32,
        count: u32,
        free: bool,
    },
    /// The checksum that the current page must now have.
    Check(u32),
}

/// What the edits of a page start from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis<'a> {
    /// The page as earlier records left it.
    Earlier,
    Blank,
    Image(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit<'a> {
    Op(&'a [u8]),
    Write { offset: u16, bytes: &'a [u8] },
    Clear,
}

impl Edit<'_> {
    #[inline]
    pub fn apply(
        self,
        redo: Option<&dyn Redo>,
        page: &mut Body,
        source: Option<&Body>,
    ) -> Result<(), BadOp> {
        match self {
            Self::Op(op) => redo.ok_or(BadOp::new("no redo handler"))?.apply(op, page, source)?,
            Self::Write { offset, bytes } => {
                page[offset.into()..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Clear => page.fill(0),
        }
        Ok(())
    }
}

/// Whether a write of `count` bytes at `offset` stays within a page.
pub fn write_fits(offset: usize, count: usize) -> bool {
    offset <= BODY_BYTES && count <= BODY_BYTES - offset
}

/// The undecoded items of a change.
#[derive(Clone, Copy, Debug)]
pub struct Items<'a>(Input<'a>);

impl<'a> Items<'a> {
    /// The first page of the change in `record`, unless it is replaced, and the op that follows it.
    #[inline]
    pub fn peek(record: &'a [u8]) -> Option<(PageId, Option<&'a [u8]>)> {
        let mut input = Input(record.strip_prefix(&[tag::PAGE])?);
        let page = page_id(&mut input).ok()?;
        let tag = input.byte().ok().filter(|&tag| tag >= tag::OP);
        Some((page, tag.and_then(|tag| op(&mut input, tag).ok())))
    }

    pub fn bytes_left(&self) -> usize {
        self.0.0.len()
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Item<'a>>, Malformed> {
        let input = &mut self.0;
        let Ok(tag) = input.byte() else { return Ok(None) };
        Ok(Some(match tag {
            tag::OP.. => Item::Edit(Edit::Op(op(input, tag)?), None),
            tag::TALLY.. => {
                let zigzag = operand(input, tag, tag::DELTA_MASK)?;
                Item::Tally(Tally::new(tag >> 4 & 3), (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
            }
            tag::PAGE => Item::Page(page_id(input)?, Basis::Earlier),
            tag::BLANK_PAGE => Item::Page(page_id(input)?, Basis::Blank),
            tag::IMAGED_PAGE => {
                let page = page_id(input)?;
                let count = u16::from_le_bytes(input.fixed()?);
                Item::Page(page, Basis::Image(input.bytes(count.into())?))
            }
            tag::SELECT_PAGE => Item::SelectPage(input.number()?),
            tag::SELECT_FILE => Item::SelectFile(FileId::new(input.number()?)),
            tag::OP_FROM => {
                let source = input.number()?;
                Item::Edit(Edit::Op(input.string()?), Some(source))
            }
            tag::WRITE => {
                let (offset, bytes) = (input.number::<u16>()?, input.string()?);
                if !write_fits(offset.into(), bytes.len()) {
                    return Err(Malformed("a write exceeds its page"));
                }
                Item::Edit(Edit::Write { offset, bytes }, None)
            }
            tag::CLEAR => Item::Edit(Edit::Clear, None),
            tag::TAKE | tag::FREE => Item::Mark {
                first: input.number()?,
                count: input.number()?,
                free: tag == tag::FREE,
            },
            tag::CHECK => Item::Check(u32::from_le_bytes(input.fixed()?)),
            _ => return Err(UNKNOWN_TAG),
        }))
    }
}

#[inline(always)]
fn page_id(input: &mut Input<'_>) -> Result<PageId, Malformed> {
    Ok(PageId::new(FileId::new(input.number()?), PageNo::new(input.number()?)))
}

#[inline]
fn op<'a>(input: &mut Input<'a>, tag: u8) -> Result<&'a [u8], Malformed> {
    let count = operand(input, tag, tag::LENGTH_MASK)?;
    input.bytes(count.try_into().unwrap_or(usize::MAX))
}

/// An operand lives in the tag's `mask` bits, or follows the tag if these are all set.
#[inline(always)]
fn operand(input: &mut Input<'_>, tag: u8, mask: u8) -> Result<u64, Malformed> {
    if tag & mask == mask { input.number() } else { Ok((tag & mask).into()) }
}
