//! Choosing a manager's tags, modes and limit.

use std::marker::PhantomData;

use crate::conflicts::Conflicts;
use crate::design::Design;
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
    pub(crate) is_hot: fn(&T) -> bool,
    pub(crate) locks_max: Option<usize>,
    pub(crate) design: Design,
    modes: PhantomData<fn() -> M>,
}

impl LockOptions {
    /// The default options.
    pub fn new() -> Self {
        Self {
            is_hot: Tag::is_relation,
            locks_max: None,
            design: Design::Tuned,
            modes: PhantomData,
        }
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
        LockOptions { is_hot, locks_max: self.locks_max, design: self.design, modes: PhantomData }
    }

    /// Uses the modes and the conflict table of `N`.
    pub fn modes<N: LockMode>(self) -> LockOptions<T, N> {
        let Self { is_hot, locks_max, design, .. } = self;
        LockOptions { is_hot, locks_max, design, modes: PhantomData }
    }

    /// Limits the locks that all handles together hold or await. Each mode of each tag counts once
    /// for each handle, on the fast path too. A request past the limit fails at once with
    /// [`LimitReached`](crate::LockError::LimitReached); a downgrade never does.
    pub fn locks_max(self, limit: usize) -> Self {
        Self { locks_max: Some(limit), ..self }
    }

    /// Builds one of the designs that the benchmarks compare with the default.
    #[cfg(feature = "reference")]
    pub fn reference(self, arm: Arm) -> Self {
        Self { design: Design::Reference(arm), ..self }
    }

    /// Builds a manager that holds no locks.
    ///
    /// # Errors
    ///
    /// If the conflict table breaks a rule of [`LockMode`]. The ready-made ones never do.
    pub fn build(&self) -> Result<LockManager<T, M>, ModeError<M>> {
        Ok(LockManager::with(self, Conflicts::new()?))
    }
}
