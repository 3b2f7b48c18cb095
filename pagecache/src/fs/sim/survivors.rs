//! Which unsynced changes reach the disk in a power cut.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::paths::absolute;

/// A change that a power cut may keep or lose. Paths are absolute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unsynced<'a> {
    /// A written sector. It is lost anyway if it lies past the length that survives.
    Sector {
        /// The file.
        path: &'a Path,
        /// The sector's offset in the file, divided by its size.
        index: u64,
    },
    /// The length of this file.
    Length(&'a Path),
    /// The creation or removal of this name, or a rename to it. Keeping it also keeps the earlier
    /// changes to the names that it touches.
    Name(&'a Path),
}

type Choice = Arc<dyn Fn(Unsynced<'_>) -> bool + Send + Sync>;

/// The unsynced changes that a power cut keeps.
#[derive(Clone)]
pub struct Survivors(Option<Choice>);

impl Survivors {
    /// Any subset, drawn from the disk's seed. A sector or a length that changed several times may
    /// also come back as it was in between.
    pub fn random() -> Self {
        Self(None)
    }

    /// Nothing that was not synced.
    pub fn none() -> Self {
        Self::chosen(|_| false)
    }

    /// Everything, except what a failed sync forgot.
    pub fn all() -> Self {
        Self::chosen(|_| true)
    }

    /// These sectors of one file and no others, with all lengths and names.
    pub fn sectors(path: impl AsRef<Path>, indexes: impl IntoIterator<Item = u64>) -> Self {
        let file = absolute(path.as_ref());
        let indexes: Vec<u64> = indexes.into_iter().collect();
        Self::chosen(move |change| match change {
            Unsynced::Sector { path, index } => *path == *file && indexes.contains(&index),
            Unsynced::Length(_) | Unsynced::Name(_) => true,
        })
    }

    /// The changes for which `keep` is true. It must not use the disk.
    pub fn chosen(keep: impl Fn(Unsynced<'_>) -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(keep)))
    }

    /// Chooses among the changes of one file, or among those of names.
    pub(super) fn chooser<'a>(&'a self, rng: &'a mut Rng) -> Chooser<'a> {
        // Even odds alone would almost never keep or lose a long write whole.
        let odds = [0.0, 0.1, 0.5, 0.5, 0.9, 0.99, 1.0][rng.usize(..7)];
        Chooser { choice: self.0.as_ref(), odds, rng }
    }
}

impl fmt::Debug for Survivors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Survivors::chosen" } else { "Survivors::random" })
    }
}

pub(super) struct Chooser<'a> {
    choice: Option<&'a Choice>,
    odds: f64,
    rng: &'a mut Rng,
}

impl Chooser<'_> {
    /// Which of the `versions` that `change` went through survives, if any.
    pub fn version(&mut self, change: Unsynced<'_>, versions: usize) -> Option<usize> {
        let last = versions.checked_sub(1)?;
        if let Some(keep) = self.choice {
            return keep(change).then_some(last);
        }
        let odds = if matches!(change, Unsynced::Length(_)) { 0.7 } else { self.odds };
        if self.rng.f64() >= odds {
            return None;
        }
        Some(if self.rng.f64() < odds { last } else { self.rng.usize(..=last) })
    }
}
