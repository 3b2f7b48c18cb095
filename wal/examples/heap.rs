//! A crash-safe table of rows, built on a `Store`.
//!
//! `cargo run -p dbparts-wal --example heap -- DIR [ROW...]` adds the rows, and prints the table.
//!
//! A page is a count of slots, then the slots, and rows that grow down from its end. A slot is its
//! row's offset and length. The table defines two ops on such a page, and the store does the rest.

use std::error::Error;

use pagecache::{BODY_BYTES, Body, PageNo};
use wal::{BadOp, FileKind, Logging, Redo, Store, StoreError, StoreFile, StoreOptions, Tally};

const KIND: FileKind = FileKind::new(1000);
const ROWS: Tally = Tally::new(0);
const INSERT: u8 = 1;
const DELETE: u8 = 2;
/// The length in the slot of a deleted row.
const DELETED: usize = u16::MAX as usize;

/// A row's page and slot.
pub type RowId = (PageNo, u16);

/// A table that any number of threads can share.
#[derive(Debug)]
pub struct Heap {
    store: Store,
    file: StoreFile,
}

impl Heap {
    /// Opens the table in `dir`, creating or recovering it as needed.
    pub fn open(options: StoreOptions, dir: &str) -> Result<Self, StoreError> {
        let store = options.redo(KIND, HeapRedo).open(dir)?;
        let file = match store.file("rows") {
            Some(file) => file,
            None => store.create_file("rows", KIND, Logging::Logged)?,
        };
        Ok(Self { store, file })
    }

    /// Adds a row to the last page, or to a new one.
    pub fn insert(&self, row: &[u8]) -> Result<RowId, Box<dyn Error>> {
        if !has_room(&[0; BODY_BYTES], row) {
            return Err("the row does not fit in a page".into());
        }
        let mut page = self.file.page_count().saturating_sub(1);
        loop {
            self.file.grow_to(page + 1)?;
            let mut change = self.store.change();
            let held = change.latch(&self.file, PageNo::new(page))?;
            if has_room(change.page(held), row) {
                let slot = slot_count(change.page(held));
                change.stage(held, &[&[INSERT], row]);
                change.tally(&self.file, ROWS, 1);
                change.commit()?;
                return Ok((PageNo::new(page), slot));
            }
            page += 1;
        }
    }

    /// Deletes a row, and says whether it was there.
    pub fn delete(&self, (page, slot): RowId) -> Result<bool, StoreError> {
        let mut change = self.store.change();
        let held = change.latch(&self.file, page)?;
        let found = row_at(change.page(held), slot).is_some();
        if found {
            change.stage(held, &[&[DELETE], &slot.to_le_bytes()]);
            change.tally(&self.file, ROWS, -1);
        }
        change.commit().map(|_| found)
    }

    /// Shows each row to `visit`.
    pub fn scan(&self, mut visit: impl FnMut(RowId, &[u8])) -> Result<(), StoreError> {
        for number in (0..self.file.page_count()).map(PageNo::new) {
            let page = self.file.read(number)?;
            for slot in 0..slot_count(&page) {
                row_at(&page, slot).inspect(|row| visit((number, slot), row));
            }
        }
        Ok(())
    }

    /// The number of rows.
    pub fn count(&self) -> i64 {
        self.file.tally(ROWS)
    }
}

/// The only code that changes a page: at commit, in recovery and on a standby.
struct HeapRedo;

impl Redo for HeapRedo {
    fn apply(&self, op: &[u8], page: &mut Body, _source: Option<&Body>) -> Result<(), BadOp> {
        match *op {
            [INSERT, ref row @ ..] if has_room(page, row) => {
                let (slot, start) = (slot_count(page), rows_start(page) - row.len());
                page[start..][..row.len()].copy_from_slice(row);
                put(page, slot_at(slot), start);
                put(page, slot_at(slot) + 2, row.len());
                put(page, 0, usize::from(slot) + 1);
            }
            [DELETE, low, high] if u16::from_le_bytes([low, high]) < slot_count(page) => {
                put(page, slot_at(u16::from_le_bytes([low, high])) + 2, DELETED);
            }
            _ => return Err(BadOp::new("the op does not fit this heap page")),
        }
        Ok(())
    }
}

fn get(page: &Body, at: usize) -> u16 {
    u16::from_le_bytes([page[at], page[at + 1]])
}

fn put(page: &mut Body, at: usize, number: usize) {
    page[at..][..2].copy_from_slice(&(number as u16).to_le_bytes());
}

fn slot_count(page: &Body) -> u16 {
    get(page, 0)
}

fn slot_at(slot: u16) -> usize {
    2 + 4 * usize::from(slot)
}

fn rows_start(page: &Body) -> usize {
    slot_count(page).checked_sub(1).map_or(BODY_BYTES, |last| get(page, slot_at(last)).into())
}

fn has_room(page: &Body, row: &[u8]) -> bool {
    slot_at(slot_count(page) + 1) + row.len() <= rows_start(page)
}

fn row_at(page: &Body, slot: u16) -> Option<&[u8]> {
    let at = (slot < slot_count(page)).then(|| slot_at(slot))?;
    let (start, len) = (usize::from(get(page, at)), usize::from(get(page, at + 2)));
    (len != DELETED).then(|| &page[start..start + len])
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let heap = Heap::open(StoreOptions::new(), &args.next().ok_or("usage: heap DIR [ROW...]")?)?;
    for row in args {
        heap.insert(row.as_bytes())?;
    }
    heap.scan(|(page, slot), row| println!("{page}:{slot}\t{}", row.escape_ascii()))?;
    println!("{} rows", heap.count());
    Ok(heap.store.close()?)
}
