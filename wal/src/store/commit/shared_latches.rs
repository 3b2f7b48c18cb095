//! The pages that a change holds only to read them.

use std::collections::BTreeMap;

use pagecache::{PageId, ReadGuard};

use super::staged::Held;

/// No exclusive latch has this slot.
const NO_SLOT: u32 = u32::MAX;

#[derive(Default)]
pub struct SharedLatches<'a> {
    guards: BTreeMap<u64, ReadGuard<'a>>,
    serials: BTreeMap<PageId, u64>,
}

impl<'a> SharedLatches<'a> {
    pub fn len(&self) -> usize {
        self.guards.len()
    }

    pub fn insert(&mut self, guard: ReadGuard<'a>, serial: u64) -> Held {
        self.serials.insert(guard.id(), serial);
        self.guards.insert(serial, guard);
        Held { serial, slot: NO_SLOT }
    }

    pub fn find(&self, page: PageId) -> Option<Held> {
        self.serials.get(&page).map(|&serial| Held { serial, slot: NO_SLOT })
    }

    pub fn get(&self, held: Held) -> Option<&ReadGuard<'a>> {
        self.guards.get(&held.serial).filter(|_| held.slot == NO_SLOT)
    }

    /// Returns whether it had the page.
    pub fn release(&mut self, held: Held) -> bool {
        let Some(page) = self.get(held).map(ReadGuard::id) else { return false };
        self.guards.remove(&held.serial);
        self.serials.remove(&page).is_some()
    }
}
