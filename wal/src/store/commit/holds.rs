//! What the current thread holds of each store, and so what it must not wait for.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;

use crate::store::shared::Shared;

/// Something that a thread can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::store) enum Resource {
    /// Exclusive latches, which a checkpoint waits for.
    Latches,
    /// A share of the pool, which other large changes wait for.
    Frames,
    /// Latches that the running code knows nothing of, because it is a callback.
    Callback,
}

/// The holds of one resource. Nearly always they are all of one store, and need no list.
#[derive(Clone, Copy)]
struct Counts {
    store: usize,
    of_store: u32,
    /// Those in [`OTHERS`] too.
    total: u32,
}

thread_local! {
    static COUNTS: [Cell<Counts>; 3] =
        const { [const { Cell::new(Counts { store: 0, of_store: 0, total: 0 }) }; 3] };
    /// It is gone while the thread ends, and holds of a second store then go unnoticed.
    static OTHERS: RefCell<Vec<(Resource, usize)>> = const { RefCell::new(Vec::new()) };
}

impl Resource {
    /// Notes that the thread holds this of `store`, until the result is dropped.
    #[inline(always)]
    pub(in crate::store) fn hold(self, store: &Shared) -> Hold {
        let (store, mut counts) = (address(store), self.counts());
        counts.total += 1;
        if counts.of_store == 0 || counts.store == store {
            (counts.store, counts.of_store) = (store, counts.of_store + 1);
        } else {
            self.add_other(store);
        }
        self.set_counts(counts);
        Hold { resource: self, store, not_send: PhantomData }
    }

    #[inline]
    pub(in crate::store) fn is_held(self, store: &Shared) -> bool {
        self.counts().total != 0 && self.is_held_of(address(store))
    }

    #[cold]
    fn is_held_of(self, store: usize) -> bool {
        self.counts().has(store)
            || OTHERS.try_with(|others| others.borrow().contains(&(self, store))) == Ok(true)
    }

    #[inline]
    fn counts(self) -> Counts {
        COUNTS.with(|all| all[self as usize].get())
    }

    #[inline]
    fn set_counts(self, counts: Counts) {
        COUNTS.with(|all| all[self as usize].set(counts));
    }

    #[cold]
    fn add_other(self, store: usize) {
        _ = OTHERS.try_with(|others| others.borrow_mut().push((self, store)));
    }

    #[cold]
    fn remove_other(self, store: usize) {
        _ = OTHERS.try_with(|others| {
            let mut others = others.borrow_mut();
            others.iter().position(|&it| it == (self, store)).map(|at| others.swap_remove(at))
        });
    }
}

impl Counts {
    #[inline]
    fn has(&self, store: usize) -> bool {
        self.of_store != 0 && self.store == store
    }
}

#[inline]
fn address(store: &Shared) -> usize {
    std::ptr::from_ref(store).addr()
}

/// One note that the thread holds a [`Resource`].
#[derive(Debug)]
pub(in crate::store) struct Hold {
    resource: Resource,
    store: usize,
    not_send: PhantomData<std::sync::MutexGuard<'static, ()>>,
}

impl Drop for Hold {
    #[inline]
    fn drop(&mut self) {
        let mut counts = self.resource.counts();
        counts.total -= 1;
        if counts.has(self.store) {
            counts.of_store -= 1;
        } else {
            self.resource.remove_other(self.store);
        }
        self.resource.set_counts(counts);
    }
}
