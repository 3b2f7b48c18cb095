//! A model of one file with its free pages, and random steps through any handle to it.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use fastrand::Rng;
use pagecache::{BODY_BYTES, Body};
use wal::{Durability, Logging, Redo, Store, StoreError, StoreFile, Tally};

use crate::support::{KIND, Stir, page};

const PAGES_MAX: u32 = 16;

/// All that a handle shows of a file.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Contents {
    /// `None` for a free page.
    pages: Vec<Option<Arc<Body>>>,
    tallies: [i64; Tally::COUNT],
}

impl Contents {
    /// The file must have no claims. Its free pages are read too, as none may be damaged.
    #[track_caller]
    pub fn of(file: &StoreFile) -> Self {
        let mut contents = Self::default();
        for number in (0..file.page_count()).map(page) {
            let body = Arc::new(*file.read(number).unwrap());
            contents.pages.push(file.is_in_use(number).then_some(body));
        }
        assert_eq!(file.free_pages() as usize, contents.numbers(false).len());
        contents.tallies = std::array::from_fn(|tally| file.tally(Tally::new(tally as u8)));
        contents
    }

    /// Those of all files, oldest first.
    #[track_caller]
    pub fn of_all(store: &Store) -> Vec<Self> {
        store.files().iter().map(Self::of).collect()
    }

    /// A new file that has been through some steps.
    pub fn create(store: &Store, name: &str, logging: Logging, rng: &mut Rng) -> (StoreFile, Self) {
        let file = store.create_file(name, KIND, logging).unwrap();
        file.grow_to(7).unwrap();
        let mut contents = Self::of(&file);
        contents.steps(&file, rng, 10);
        (file, contents)
    }

    pub fn steps(&mut self, file: &StoreFile, rng: &mut Rng, count: usize) {
        (0..count).for_each(|_| self.step(file, rng).unwrap());
    }

    /// Logs at most one record, and does not wait for it. A failure leaves the model as it was.
    pub fn step(&mut self, file: &StoreFile, rng: &mut Rng) -> Result<(), StoreError> {
        let pages = self.pages.len() as u32;
        match rng.u8(..12) {
            0 if pages < PAGES_MAX => {
                file.grow_to(pages + 2)?;
                self.pages.resize(pages as usize + 2, Some(Arc::new([0; BODY_BYTES])));
            }
            1 if pages < PAGES_MAX => {
                file.grow_free()?;
                self.pages.resize(file.page_count() as usize, None);
            }
            _ => *self = self.clone().change(file, rng)?,
        }
        Ok(())
    }

    /// A step that may also cut the file, which no long change can.
    pub fn step_or_cut(&mut self, file: &StoreFile, rng: &mut Rng) -> Result<(), StoreError> {
        match rng.u8(..16) {
            0 => {
                let pages = self.pages.len().saturating_sub(rng.usize(..5));
                file.truncate(pages as u32)?;
                self.pages.truncate(pages);
            }
            1 => {
                file.trim()?;
                self.pages.truncate(self.numbers(true).last().map_or(0, |&last| last as usize + 1));
            }
            _ => self.step(file, rng)?,
        }
        Ok(())
    }

    fn change(mut self, file: &StoreFile, rng: &mut Rng) -> Result<Self, StoreError> {
        let (mut used, mut free) = (self.numbers(true), self.numbers(false).len());
        rng.shuffle(&mut used);
        let (mut change, mut source) = (file.change(), None);
        for _ in 0..rng.usize(..4) {
            let (number, held, mut body) = match (rng.u8(..8), used.pop()) {
                (0 | 1, _) if free > 0 => {
                    free -= 1;
                    let (number, held) = change.allocate(file)?;
                    assert!(self.pages[number.get() as usize].is_none(), "{number} is in use");
                    (number.get(), held, [0; BODY_BYTES])
                }
                (_, None) => continue,
                (2 | 3, Some(number)) => {
                    change.free(file, page(number));
                    self.pages[number as usize] = None;
                    continue;
                }
                (4, Some(number)) => {
                    (number, change.latch_blank(file, page(number))?, [0; BODY_BYTES])
                }
                (_, Some(number)) => {
                    let body = self.pages[number as usize].as_deref().unwrap();
                    (number, change.latch(file, page(number))?, *body)
                }
            };
            let op = rng.u32(..).to_le_bytes();
            let from = source.take().filter(|_| rng.bool());
            match from {
                Some((source, _)) => change.stage_from(held, source, &[&op]),
                None => change.stage(held, &[&op]),
            }
            Stir.apply(&op, &mut body, from.as_ref().map(|(_, body)| body)).unwrap();
            self.pages[number as usize] = Some(Arc::new(body));
            source = Some((held, body));
        }
        let (tally, delta) = (rng.usize(..Tally::COUNT), rng.i64(1..1000));
        change.tally(file, Tally::new(tally as u8), delta);
        self.tallies[tally] += delta;
        change.commit_with(Durability::Buffered).map(|_| self)
    }

    fn numbers(&self, in_use: bool) -> Vec<u32> {
        let pages = (0..).zip(&self.pages);
        pages.filter(|(_, body)| body.is_some() == in_use).map(|(number, _)| number).collect()
    }
}

/// Shows a short hash for each page.
impl fmt::Debug for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for body in &self.pages {
            let mut hasher = DefaultHasher::new();
            body.hash(&mut hasher);
            match body {
                Some(_) => write!(f, "{:04x} ", hasher.finish() as u16)?,
                None => write!(f, "free ")?,
            }
        }
        write!(f, "{:?}", self.tallies)
    }
}
