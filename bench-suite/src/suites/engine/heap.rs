//! A table's rows: in each page one after the other, each behind its length. A zero ends them.

use anyhow::{Context, Result};
use pagecache::{BODY_BYTES, PageNo};
use wal::{Change, Held, StoreFile};

const LENGTH_BYTES: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct RowId {
    pub page: PageNo,
    offset: usize,
}

impl RowId {
    /// As an index holds it.
    pub fn to_bytes(self) -> [u8; 8] {
        (u64::from(self.page.get()) << 16 | self.offset as u64).to_le_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let number = u64::from_le_bytes(bytes.try_into().ok()?);
        Some(Self { page: PageNo::new((number >> 16) as u32), offset: number as u16 as usize })
    }
}

/// Where one session adds rows. Like a PostgreSQL backend, it fills a page of its own.
#[derive(Default)]
pub struct Tail {
    next: Option<RowId>,
    record: Vec<u8>,
}

impl Tail {
    /// Finds a place for `row`, which [`stage`](Self::stage) then writes.
    pub fn claim(&mut self, file: &StoreFile, row: &[u8]) -> Result<RowId> {
        self.record.clear();
        self.record.extend(u16::try_from(row.len())?.to_le_bytes());
        self.record.extend(row);
        let id = match self.next {
            Some(id) if id.offset + self.record.len() <= BODY_BYTES => id,
            _ => RowId { page: file.allocate(1)?, offset: 0 },
        };
        self.next = Some(RowId { offset: id.offset + self.record.len(), ..id });
        Ok(id)
    }

    pub fn stage(&self, change: &mut Change<'_>, page: Held, id: RowId) {
        change.write(page, id.offset, &self.record);
    }
}

/// Whether the row at `id` is `expected`.
pub fn holds(file: &StoreFile, id: RowId, expected: &[u8]) -> Result<bool> {
    Ok(row_at(&file.read(id.page)?[..], id.offset) == Some(expected))
}

pub fn scan(file: &StoreFile, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    for number in 0..file.page_count() {
        let (page, mut offset) = (file.read(PageNo::new(number))?, 0);
        while let Some(row) = row_at(&page[..], offset) {
            visit(str::from_utf8(row).context("a row is not text")?)?;
            offset += LENGTH_BYTES + row.len();
        }
    }
    Ok(())
}

fn row_at(page: &[u8], offset: usize) -> Option<&[u8]> {
    let (length, rest) = page.get(offset..)?.split_first_chunk::<LENGTH_BYTES>()?;
    rest.get(..u16::from_le_bytes(*length).into()).filter(|row| !row.is_empty())
}
