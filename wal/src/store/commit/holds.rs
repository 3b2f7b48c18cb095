//! What the current thread holds of each store, and so what it must not wait for.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::time::Duration;

use crate::store::error::{Result, StoreError};
use crate::store::storage::Storage;

/// How long a thread tries for a latch out of order. A count and not a deadline, which would pass
/// while the whole process is suspended.
const ATTEMPTS: u32 = 1000;
const PAUSE: Duration = Duration::from_millis(1);

/// Exclusive latches, which a checkpoint waits for.
pub type Latches = Hold<0>;
/// A share of the pool, which other large changes wait for.
pub type Frames = Hold<1>;
/// Latches that the running code knows nothing of, because it is a callback.
pub type Callback = Hold<2>;

/// Comes before whatever may wait for a latch.
#[inline]
pub fn check_outside_callback(store: &Storage) -> Result<()> {
    if Callback::is_held(store) {
        let reason = "a callback under latches uses the store";
        return Err(StoreError::WouldDeadlock { reason });
    }
    Ok(())
}

/// Comes before whatever waits for every latch.
pub fn check_holds_no_latch(store: &Storage) -> Result<()> {
    check_outside_callback(store)?;
    if Latches::is_held(store) {
        return Err(StoreError::WouldDeadlock { reason: "the thread holds latches of the store" });
    }
    Ok(())
}

/// Whether the thread has a pass for a change.
pub fn holds_anything(store: &Storage) -> bool {
    Latches::is_held(store) || Frames::is_held(store)
}

/// Comes before whatever waits for every change.
pub fn check_holds_nothing(store: &Storage) -> Result<()> {
    check_holds_no_latch(store)?;
    if Frames::is_held(store) {
        return Err(StoreError::WouldDeadlock { reason: "the thread has reserved frames" });
    }
    Ok(())
}

/// Repeats `attempt` for a while. The page's holder may be waiting for this thread.
#[cold]
pub fn latch_out_of_order<G>(attempt: impl Fn() -> Result<Option<G>>) -> Result<G> {
    for _ in 0..ATTEMPTS {
        match attempt()? {
            Some(guard) => return Ok(guard),
            None => std::thread::sleep(PAUSE),
        }
    }
    Err(StoreError::WouldDeadlock {
        reason: "a thread that holds latches wants a page that is busy",
    })
}

/// A store's address.
type Key = NonZeroUsize;

thread_local! {
    /// For each kind, a store and the holds of it. Nearly always there are no others.
    static FIRST: [(Cell<Key>, Cell<u32>); 3] = const { [const { (Cell::new(Key::MIN), Cell::new(0)) }; 3] };
    static HAS_OTHERS: Cell<bool> = const { Cell::new(false) };
    /// It is gone while the thread ends, and holds of a second store then go unnoticed.
    static OTHERS: RefCell<Vec<(usize, Key)>> = const { RefCell::new(Vec::new()) };
}

/// Notes that the thread holds something of a store, until it is dropped.
#[derive(Debug)]
pub struct Hold<const KIND: usize>(Key, PhantomData<std::sync::MutexGuard<'static, ()>>);

impl<const KIND: usize> Hold<KIND> {
    #[inline]
    pub fn new(store: &Storage) -> Self {
        let (store, (first, count)) = (NonNull::from(store).addr(), Self::first());
        if count == 0 || first == store {
            Self::set_first(store, count + 1);
        } else {
            with_others(move |others| others.push((KIND, store)));
        }
        Self(store, PhantomData)
    }

    #[inline]
    pub fn is_held(store: &Storage) -> bool {
        let (store, (first, count)) = (NonNull::from(store).addr(), Self::first());
        count != 0 && first == store
            || HAS_OTHERS.get()
                && with_others(move |others| others.contains(&(KIND, store))) == Some(true)
    }

    #[inline]
    fn first() -> (Key, u32) {
        FIRST.with(|all| (all[KIND].0.get(), all[KIND].1.get()))
    }

    #[inline]
    fn set_first(store: Key, count: u32) {
        FIRST.with(|all| (all[KIND].0.set(store), all[KIND].1.set(count)));
    }
}

impl<const KIND: usize> Drop for Hold<KIND> {
    #[inline]
    fn drop(&mut self) {
        let (store, (first, count)) = (self.0, Self::first());
        if count != 0 && first == store {
            Self::set_first(store, count - 1);
        } else {
            with_others(move |others| others.extract_if(.., |it| *it == (KIND, store)).next());
        }
    }
}

#[cold]
#[inline(never)]
fn with_others<T>(then: impl FnOnce(&mut Vec<(usize, Key)>) -> T) -> Option<T> {
    let outcome = OTHERS.try_with(|others| {
        let outcome = then(&mut others.borrow_mut());
        HAS_OTHERS.set(!others.borrow().is_empty());
        outcome
    });
    outcome.ok()
}
