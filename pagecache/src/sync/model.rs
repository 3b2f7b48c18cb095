//! Loom's primitives, behind the interfaces of those that ship.

use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::time::Duration;

pub use loom::sync::atomic;

use self::atomic::{AtomicU32, Ordering, fence};

pub const IS_MODEL: bool = true;

pub mod thread {
    pub use loom::thread::*;

    /// Loom has no clock, and a parked thread may always wake early.
    pub fn park_timeout(_: std::time::Duration) {
        yield_now();
    }
}

#[derive(Debug, Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

/// Loom tries every order of waiters.
pub type FairMutex<T> = Mutex<T>;

/// Empty only while its thread waits on a condition variable.
#[derive(Debug)]
pub struct MutexGuard<'a, T>(Option<loom::sync::MutexGuard<'a, T>>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard(Some(self.0.lock().unwrap()))
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok().map(|held| MutexGuard(Some(held)))
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().unwrap()
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().unwrap()
    }
}

#[derive(Debug, Default)]
pub struct Turnstile(Mutex<()>);

pub type Pass<'a> = MutexGuard<'a, ()>;

impl Turnstile {
    pub fn enter(&self) -> Pass<'_> {
        self.0.lock()
    }
}

/// A condition variable that never times out.
#[derive(Debug, Default)]
pub struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        guard.0 = guard.0.take().map(|held| self.0.wait(held).unwrap());
    }

    pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _: Duration) {
        self.wait(guard);
    }

    pub fn wait_while<T>(&self, guard: &mut MutexGuard<'_, T>, blocked: impl Fn(&T) -> bool) {
        while blocked(guard) {
            self.wait(guard);
        }
    }

    pub fn wait_while_for<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        blocked: impl Fn(&T) -> bool,
        _: Duration,
    ) {
        self.wait_while(guard, blocked);
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

#[derive(Debug)]
pub struct RwLock<T>(loom::sync::RwLock<T>);

impl<T> RwLock<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::RwLock::new(value))
    }

    pub fn read(&self) -> loom::sync::RwLockReadGuard<'_, T> {
        self.0.read().unwrap()
    }

    pub fn write(&self) -> loom::sync::RwLockWriteGuard<'_, T> {
        self.0.write().unwrap()
    }
}

/// Builds its elements one by one, because zeroed bytes are not valid loom atomics.
#[derive(Debug)]
pub struct Region<T>(Box<[T]>);

impl<T: Default> Region<T> {
    pub fn zeroed(len: usize) -> io::Result<Self> {
        Ok(Self((0..len).map(|_| T::default()).collect()))
    }

    pub fn zeroed_sparse(len: usize) -> io::Result<Self> {
        Self::zeroed(len)
    }

    pub fn release(&self, range: Range<usize>)
    where
        T: Wipe,
    {
        // The system call orders the zeros after all that came before it.
        fence(Ordering::Release);
        self.0[range].iter().for_each(T::wipe);
    }
}

impl<T> Deref for Region<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// What the operating system does to released memory.
pub trait Wipe {
    fn wipe(&self);
}

impl Wipe for AtomicU32 {
    fn wipe(&self) {
        // A second zero would only double the cases.
        if self.load(Ordering::Relaxed) != 0 {
            self.store(0, Ordering::Relaxed);
        }
    }
}
