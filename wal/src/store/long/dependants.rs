//! What a rollback makes void.

use std::sync::{Arc, Weak};

use pagecache::sync::native::Mutex;

/// Things that rest on the steps of the running long change. It keeps none of them alive.
pub struct Dependants<T>(Mutex<Vec<Weak<T>>>);

impl<T> Dependants<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn add(&self, dependant: &Arc<T>) {
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|other| other.strong_count() > 0);
            let alive = all.len();
            all.reserve(alive);
        }
        all.push(Arc::downgrade(dependant));
    }

    /// Forgets all, and returns those that live.
    pub fn take(&self) -> Vec<Arc<T>> {
        std::mem::take(&mut *self.0.lock()).iter().filter_map(Weak::upgrade).collect()
    }
}
