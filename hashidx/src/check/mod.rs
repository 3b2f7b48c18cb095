//! Verifying an index.
//!
//! What one latched bucket shows is certain. What spans buckets (each page has one owner, the
//! totals add up) can only be judged of an index at rest, so a doubt about it counts only when a
//! second pass reads the very same bytes, and nothing was logged meanwhile.

mod pass;

use std::fmt;

use pagecache::PageNo;

use self::pass::Pass;
use crate::core::Core;
use crate::error::Result;

/// Enough to see the pattern, and few enough to read.
const PROBLEMS_MAX: usize = 1000;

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

/// What [`HashIndex::check`](crate::HashIndex::check) found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "a damaged index is reported here, not as an error"]
pub struct CheckReport {
    /// The first thousand problems; none if the index is sound.
    pub problems: Vec<Problem>,
    /// The entries that it read.
    pub entries: u64,
    /// False if writers kept it from verifying the totals and that each page has one owner.
    pub is_complete: bool,
}

impl Core {
    pub fn check(&self, has_exact_totals: bool) -> Result<CheckReport> {
        let position = self.store.position();
        let mut pass = Pass::run(self, has_exact_totals)?;
        let mut is_complete = pass.doubts.is_empty();
        if !is_complete {
            let first = std::mem::replace(&mut pass, Pass::run(self, has_exact_totals)?);
            let is_at_rest = pass.digest == first.digest && self.store.position() == position;
            is_complete = pass.doubts.is_empty() || is_at_rest;
        }
        let mut problems = pass.problems;
        if is_complete {
            problems.append(&mut pass.doubts);
            problems.truncate(PROBLEMS_MAX);
        }
        Ok(CheckReport { problems, entries: pass.seen.entries.max(0) as u64, is_complete })
    }
}
