//! PostgreSQL's local locks and resource owners, with and without the proposed patch.

use super::local_table::{EntryId, LocalTable};
use super::{Arm, PARTITIONS};
use crate::conflicts::ModeNo;
use crate::held::{Held, Key};
use crate::local::{Depth, LocalLocks};
use crate::release::Release;
use crate::{LockTag, ReleaseError};

/// How many locks a baseline owner remembers before it stops keeping its list.
const REMEMBERED_MAX: usize = 15;
/// Each local lock allocates room for this many owners.
const CLAIMS_AT_FIRST: usize = 8;

/// One owner's share in a local lock.
struct Claim {
    owner: Depth,
    count: u64,
    /// The lock's place in the owner's list, so that leaving it takes constant time.
    listed_at: usize,
}

type Table<T> = LocalTable<T, Vec<Claim>>;

#[derive(Default)]
struct Owner {
    list: Vec<EntryId>,
    /// The list is incomplete, and stays so until the owner closes.
    overflowed: bool,
}

pub(crate) struct ResourceOwners<T> {
    arm: Arm,
    table: Table<T>,
    /// By depth. Closed owners stay, so that their lists' memory is used again.
    owners: Vec<Owner>,
    /// Locks that are about to be released, by partition.
    marked: Box<[Vec<Held<T>>; PARTITIONS]>,
}

fn claim_of(claims: &[Claim], owner: Depth) -> Option<usize> {
    claims.iter().rposition(|claim| claim.owner == owner)
}

/// Takes away `owner`'s claim on a lock, if it has one, and returns the lock if none is left.
#[inline]
fn disown<T: Eq>(table: &mut Table<T>, id: EntryId, owner: Depth) -> Option<Held<T>> {
    let claims = &mut table[id].value;
    claims.swap_remove(claim_of(claims, owner)?);
    claims.is_empty().then(|| table.remove(id))
}

impl<T: LockTag> ResourceOwners<T> {
    pub(crate) fn new(arm: Arm) -> Self {
        Self { arm, table: Table::new(), owners: vec![Owner::default()], marked: Box::default() }
    }

    #[inline]
    fn claim(&mut self, id: EntryId, owner: Depth, count: u64) {
        let claims = &mut self.table[id].value;
        if let Some(place) = claim_of(claims, owner) {
            claims[place].count += count;
            return;
        }
        let Owner { list, overflowed } = &mut self.owners[owner.0];
        claims.push(Claim { owner, count, listed_at: list.len() });
        *overflowed |= self.arm.forgets_locks() && list.len() == REMEMBERED_MAX;
        if !*overflowed {
            list.push(id);
        }
    }

    fn unlist(&mut self, owner: Depth, place: usize) {
        let Owner { list, overflowed: false } = &mut self.owners[owner.0] else { return };
        list.swap_remove(place);
        if let Some(&moved) = list.get(place) {
            let claims = &mut self.table[moved].value;
            let claim = claim_of(claims, owner).expect("an owner has a claim on what it lists");
            claims[claim].listed_at = place;
        }
    }
}

impl Owner {
    /// Visits at least the owner's locks: by its list, or else by a scan of the whole table.
    #[inline]
    fn drain<T: Eq>(
        &mut self,
        table: &mut Table<T>,
        mut visit: impl FnMut(&mut Table<T>, EntryId),
    ) {
        if std::mem::take(&mut self.overflowed) {
            table.scan(visit);
        } else {
            self.list.iter().rev().for_each(|&id| visit(table, id));
        }
        self.list.clear();
    }
}

impl<T: LockTag> LocalLocks<T> for ResourceOwners<T> {
    #[inline]
    fn reenter(&mut self, owner: Depth, key: &Key<T>, mode: ModeNo) -> bool {
        self.table.find(key, mode).map(|id| self.claim(id, owner, 1)).is_some()
    }

    #[inline]
    fn record(&mut self, owner: Depth, held: Held<T>) {
        let id = self.table.insert(held, Vec::with_capacity(CLAIMS_AT_FIRST));
        self.claim(id, owner, 1);
    }

    fn holds(&self, owner: Option<Depth>, key: &Key<T>, mode: ModeNo) -> bool {
        let Some(id) = self.table.find(key, mode) else { return false };
        owner.is_none_or(|owner| claim_of(&self.table[id].value, owner).is_some())
    }

    fn unlock(
        &mut self,
        owner: Depth,
        key: &Key<T>,
        mode: ModeNo,
        release: &mut Release<'_, T>,
    ) -> Result<(), ReleaseError> {
        let id = self.table.find(key, mode).ok_or(ReleaseError::NotHeld)?;
        let claims = &mut self.table[id].value;
        let place = claim_of(claims, owner).ok_or(ReleaseError::NotHeld)?;
        claims[place].count -= 1;
        if let Claim { count: 0, listed_at, .. } = claims[place] {
            self.unlist(owner, listed_at);
            if let Some(held) = disown(&mut self.table, id, owner) {
                release.one(&held);
            }
        }
        Ok(())
    }

    #[inline]
    fn open(&mut self, owner: Depth) {
        if self.owners.len() == owner.0 {
            self.owners.push(Owner::default());
        }
    }

    fn merge_into_parent(&mut self, owner: Depth) {
        let mut handed = Vec::new();
        self.owners[owner.0].drain(&mut self.table, |table, id| {
            let claims = &mut table[id].value;
            handed.extend(claim_of(claims, owner).map(|at| (id, claims.swap_remove(at).count)));
        });
        for (id, count) in handed {
            self.claim(id, Depth(owner.0 - 1), count);
        }
    }

    #[inline]
    fn close(&mut self, owner: Depth, release: &mut Release<'_, T>) {
        let is_savepoint = owner > Depth::TRANSACTION;
        let one_by_one = is_savepoint || self.arm == Arm::Patched;
        let closing = &mut self.owners[owner.0];
        // At the end of a transaction the baseline scans the table, even if its list is complete.
        closing.overflowed |= self.arm.forgets_locks() && !is_savepoint;
        let mut any_marked = false;
        closing.drain(&mut self.table, |table, id| {
            let Some(held) = disown(table, id, owner) else { return };
            if one_by_one {
                release.one(&held);
                release.unlatch();
            } else if !release.try_fast_path(&held) {
                self.marked[held.key.stripe(PARTITIONS)].push(held);
                any_marked = true;
            }
        });
        if any_marked {
            for locks in self.marked.iter_mut() {
                release.together(locks);
                locks.clear();
            }
        }
    }
}
