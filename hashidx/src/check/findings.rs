//! What a check has seen so far.

use std::fmt;

use pagecache::PageNo;
use wal::StoreError;

use crate::error::{Error, Result};
use crate::format::{Extent, Totals};

/// Enough to see the pattern, and few enough to read.
pub(super) const PROBLEMS_MAX: usize = 1000;

/// One broken invariant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The page of the index's file where it shows.
    pub page: PageNo,
    /// What is wrong.
    pub description: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "page {}: {}", self.page, self.description)
    }
}

/// What leads to a page.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Use {
    #[default]
    None,
    /// One link.
    Owned,
    /// Pointers to records of so many bytes.
    Records(u16),
}

#[derive(Default)]
pub(super) struct Findings {
    pub problems: Vec<Problem>,
    pub totals: Totals,
    pub empty_trees: i64,
    /// By page.
    pub uses: Vec<Use>,
}

impl Findings {
    pub fn count(&self) -> usize {
        self.problems.len()
    }

    /// Records that one link owns `page`, unless it cannot.
    pub fn claim(&mut self, page: PageNo) -> bool {
        self.note_use(page, |before| (before == Use::None).then_some(Use::Owned))
    }

    pub fn claim_fragment(&mut self, Extent { page, bytes, .. }: Extent) {
        self.note_use(page, |before| match before {
            Use::None => Some(Use::Records(bytes)),
            Use::Records(others) => Some(Use::Records(others.saturating_add(bytes))),
            Use::Owned => None,
        });
    }

    fn note_use(&mut self, page: PageNo, add: impl FnOnce(Use) -> Option<Use>) -> bool {
        match self.uses.get_mut(page.get() as usize).map(|it| add(*it).map(|after| *it = after)) {
            Some(Some(())) => return true,
            Some(None) => self.note(page, "two links lead to it"),
            None => self.note(page, "it is in use, but lies past the end of the index"),
        }
        false
    }

    pub fn note(&mut self, page: PageNo, description: impl Into<String>) {
        let problem = Problem { page, description: description.into() };
        // Each record of a damaged value page finds the same.
        if self.problems.len() < PROBLEMS_MAX && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// Runs a part of the check. Turns an error that is about a page into a problem, and passes any
    /// other on.
    pub fn attempt(&mut self, part: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        use pagecache::Error::{Checksum, Misplaced, Stale};
        let (page, description) = match part(self) {
            Ok(()) => return Ok(()),
            Err(Error::Corrupt { page, problem }) => (page, problem),
            Err(Error::Store(StoreError::Pool(error))) => match error {
                Checksum { page, .. } => (page, "its checksum is wrong"),
                Misplaced { page, .. } => (page, "it holds another page's bytes"),
                Stale { page, .. } => (page, "it is not what was last written there"),
                error => return Err(error.into()),
            },
            Err(Error::Store(StoreError::OutOfRange { page, .. })) => {
                (page, "it lies past the end of the file")
            }
            Err(error) => return Err(error),
        };
        self.note(page.page(), description);
        Ok(())
    }
}
