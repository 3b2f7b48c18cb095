//! Weak locks on hot tags, which each handle keeps to itself until a strong request wants them.
//!
//! A weak request takes its own handle's latch and reads the tag's count of strong requests. A
//! strong request raises that count and then takes every handle's latch in turn. Whichever takes
//! that latch second sees the other: the weak request finds the count raised and goes to the
//! table, or the strong one finds the lock and moves it there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crossbeam::utils::CachePadded;

use crate::held::{Held, Key, STRIPES_MAX};
use crate::ids::LockerId;
use crate::quota::Allowance;
use crate::slots::Slots;
use crate::standing::Standing;
use crate::sync::atomic::AtomicUsize;
use crate::sync::{Mutex, RwLock};
use crate::table::Table;
use crate::{HandleId, LockTag};

/// The part of a handle that other threads visit. It has its cache lines to itself.
#[repr(align(128))]
pub(crate) struct Member<T> {
    pub(crate) locker: LockerId,
    pub(crate) slots: Mutex<Slots<T>>,
    pub(crate) allowance: Allowance,
    pub(crate) standing: Standing,
}

/// Every live handle.
type Members<T> = RwLock<BTreeMap<HandleId, Arc<Member<T>>>>;

pub(crate) struct FastPath<T> {
    /// Strong locks held or awaited on the hot tags of each stripe.
    strong: Box<[AtomicUsize; STRIPES_MAX]>,
    slots_max: usize,
    pub(crate) members: CachePadded<Members<T>>,
}

impl<T: LockTag> FastPath<T> {
    pub(crate) fn new(slots_max: usize) -> Self {
        Self {
            strong: Box::new(std::array::from_fn(|_| AtomicUsize::new(0))),
            slots_max,
            members: RwLock::new(BTreeMap::new()).into(),
        }
    }

    pub(crate) fn join(&self, locker: LockerId) -> Arc<Member<T>> {
        let slots = Mutex::new(Slots::new());
        let (allowance, standing) = (Allowance::default(), Standing::default());
        let member = Arc::new(Member { locker, slots, allowance, standing });
        self.members.write().insert(locker.handle, Arc::clone(&member));
        member
    }

    pub(crate) fn leave(&self, handle: HandleId) {
        let member = self.members.write().remove(&handle).expect("a handle leaves once");
        debug_assert_eq!(member.slots.lock().len(), 0, "{handle} left locks on its fast path");
    }

    /// Takes back every handle's unused part of the quota, and returns the sum.
    pub(crate) fn reclaim_allowances(&self) -> isize {
        self.members.read().values().map(|member| member.allowance.take_unused()).sum()
    }

    /// Takes a weak lock that the handle does not hold yet, unless it must go to the table.
    #[inline]
    pub(crate) fn try_take(&self, member: &Member<T>, held: &Held<T>) -> bool {
        let mut slots = member.slots.lock();
        // Acquire pairs with `reopen`: this holder must see what the last strong holder wrote.
        let open = self.strong_count(&held.key).load(Ordering::Acquire) == 0;
        let taken = open && slots.len() < self.slots_max;
        if taken {
            slots.push(held.clone());
        }
        taken
    }

    /// Keeps `key` off the fast path until [`Self::reopen`], and moves its weak locks to `table`.
    pub(crate) fn close(&self, key: &Key<T>, table: &Table<T>) {
        // Relaxed: the latches taken below publish the count.
        let others = self.strong_count(key).fetch_add(1, Ordering::Relaxed);
        // A strong claim enters the table after its tag's weak locks, and lowers the count only
        // after it has left. So if one is there now, the fast paths have none and can get none.
        if others > 0 && table.is_claimed(key, table.conflicts.strong) {
            return;
        }
        for member in self.members.read().values() {
            // The latch is kept until the lock is in the table, where its holder will look next.
            let mut slots = member.slots.lock();
            while let Some(mode) = slots.remove_where(key, |_| true) {
                table.adopt(key, member.locker, mode);
            }
        }
    }

    pub(crate) fn reopen(&self, key: &Key<T>) {
        // Release pairs with `try_take`.
        let before = self.strong_count(key).fetch_sub(1, Ordering::Release);
        debug_assert!(before > 0, "a fast path was reopened that was not closed");
    }

    #[inline]
    fn strong_count(&self, key: &Key<T>) -> &AtomicUsize {
        &self.strong[key.stripe(STRIPES_MAX)]
    }
}
