//! Choosing a manager's tags, modes and limit.

use std::marker::PhantomData;

#[cfg(feature = "reference")]
use crate::design::Design;
use crate::manager::Settings;
#[cfg(feature = "reference")]
use crate::reference::Arm;
use crate::{LockManager, LockMode, LockTag, Mode, ModeError, Tag};

/// Builds a [`LockManager`]. At first it has the ready-made [`Tag`], PostgreSQL's [`Mode`]s and
/// no limit.
///
/// ```
/// use lockmgr::{Intent, LockOptions};
///
/// let locks = LockOptions::new()
///     .tags(|path: &&str| path.ends_with('/'))
///     .modes::<Intent>()
///     .locks_max(100_000)
///     .build()?;
/// let mut handle = locks.handle();
/// let mut txn = handle.begin();
/// txn.lock("orders/", Intent::IX)?;
/// txn.lock("orders/42", Intent::X)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LockOptions<T = Tag, M = Mode> {
    settings: Settings<T>,
    modes: PhantomData<fn() -> M>,
}

impl LockOptions {
    /// The default options.
    pub fn new() -> Self {
        Self { settings: Settings::DEFAULT, modes: PhantomData }
    }
}

impl Default for LockOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: LockTag, M: LockMode> LockOptions<T, M> {
    /// Locks values of type `U`. `is_hot` picks the tags whose weak locks take the fast path, and
    /// must always give the same answer for equal tags.
    ///
    /// Pick those that many transactions lock weakly and few strongly, such as tables. Never pick
    /// rows: a strong request on a hot tag visits every handle.
    pub fn tags<U: LockTag>(self, is_hot: fn(&U) -> bool) -> LockOptions<U, M> {
        let Settings { locks_max, design, .. } = self.settings;
        LockOptions { settings: Settings { is_hot, locks_max, design }, modes: PhantomData }
    }

    /// Uses the modes and the conflict table of `N`.
    pub fn modes<N: LockMode>(self) -> LockOptions<T, N> {
        LockOptions { settings: self.settings, modes: PhantomData }
    }

    /// Limits the locks that all handles together hold or await. Each mode of each tag counts once
    /// for each handle, on the fast path too. A request past the limit fails at once with
    /// [`LimitReached`](crate::LockError::LimitReached); a downgrade never does.
    pub fn locks_max(mut self, limit: usize) -> Self {
        self.settings.locks_max = Some(limit);
        self
    }

    /// Builds one of the designs that the benchmarks compare with the default.
    #[cfg(feature = "reference")]
    pub fn reference(mut self, arm: Arm) -> Self {
        self.settings.design = Design::Reference(arm);
        self
    }

    /// Builds a manager that holds no locks.
    ///
    /// # Errors
    ///
    /// If the conflict table breaks a rule of [`LockMode`]. The ready-made ones never do.
    pub fn build(&self) -> Result<LockManager<T, M>, ModeError<M>> {
        LockManager::build(&self.settings)
    }
}
