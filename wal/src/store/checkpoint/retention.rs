//! How much log is kept: what recovery, a long change, running backups and standbys need.

use std::collections::BTreeMap;
use std::sync::Arc;

use pagecache::Lsn;
use pagecache::sync::native::Mutex;

use super::control::{OpenControl, SharedControl};
use crate::Durability;
use crate::store::error::{Result, StoreError};
use crate::store::format::wire::NUMBER_BYTES_MAX;
use crate::store::format::{Control, check_name};
use crate::store::storage::{Mode, Storage};

const STANDBYS_MAX: usize = 1024;
/// A crash sets a kept position back by at most one in this many bytes of the limit.
const UNSAVED_SHARE: u64 = 8;

pub struct Retention {
    storage: Arc<Storage>,
    control: SharedControl,
    /// Where each running backup needs the log from. Locked after `control`.
    backups: Mutex<Vec<Lsn>>,
}

impl Retention {
    pub fn new(storage: Arc<Storage>, control: SharedControl) -> Self {
        Self { storage, control, backups: Mutex::default() }
    }

    /// Drops the log that nobody needs.
    pub fn trim(&self, control: &OpenControl) -> Result<()> {
        let (storage, checkpoint) = (&*self.storage, &control.saved().checkpoint);
        let oldest_allowed =
            checkpoint.redo.get().saturating_sub(storage.settings.kept_bytes_max());
        let start = storage.log.start().max(Lsn::new(oldest_allowed));
        // A standby that has lost any of its log has no use for the rest.
        let standbys = control.saved().kept.values().filter(|&&from| from >= start);
        let backups = self.backups.lock().iter().min().copied();
        let needed = standbys.copied().chain(backups).fold(checkpoint.log_start(), Lsn::min);
        assert!(needed >= storage.log.start(), "log that is needed is never trimmed");
        storage.log.trim_front(needed).map_err(|error| storage.log_failed(error))
    }

    /// Returns the last checkpoint, and a guard that keeps the log from there on.
    pub fn keep_for_backup(&self) -> Result<(impl Sized, Control)> {
        self.storage.check_process()?;
        let control = self.control.lock();
        self.storage.check_open()?;
        let from = control.saved().checkpoint.log_start();
        self.backups.lock().push(from);
        Ok((scopeguard::guard(from, |from| self.release_backup(from)), control.saved().clone()))
    }

    fn release_backup(&self, from: Lsn) {
        let control = self.control.lock();
        self.backups.lock().extract_if(.., |kept| *kept == from).next();
        // Writers may be waiting for the room. If trimming fails, the log tells them.
        if self.storage.is(Mode::Primary) {
            _ = self.trim(&control);
        }
    }

    pub fn keep_for_standby(&self, name: &str, from: Lsn) -> Result<()> {
        let storage = &*self.storage;
        check_name(name)?;
        storage.check_process()?;
        let mut control = self.control.lock();
        storage.check_writable()?;
        storage.check_log_has(from)?;
        // A position inside a record must fail now, and not when the log is trimmed to it.
        storage.log.read_from(from).map_err(|error| storage.log_failed(error))?;
        // Any later save takes the position along, and a crash must not leave it past the log's end.
        storage.wait(from, Durability::Sync)?;
        let slack = storage.log_bytes_left().min(storage.settings.kept_bytes_max() / UNSAVED_SHARE);
        let is_near_enough = |saved: Lsn| {
            (storage.log.start()..=from).contains(&saved) && from.get() - saved.get() <= slack
        };
        match control.saved().kept.get(name) {
            Some(&saved) if is_near_enough(saved) => {
                control.advanced.insert(name.to_owned(), from);
            }
            None if control.saved().kept.len() >= STANDBYS_MAX => {
                let limit = STANDBYS_MAX as u64;
                return Err(StoreError::LimitReached { what: "standbys", limit });
            }
            _ => {
                control.make_room(name.len() + 2 * NUMBER_BYTES_MAX)?;
                control.save(|control| _ = control.kept.insert(name.to_owned(), from))?;
                // The position is kept, whether or not the space before it comes back now.
                _ = self.trim(&control);
            }
        }
        Ok(())
    }

    pub fn release_standby(&self, name: &str) -> Result<bool> {
        self.storage.check_process()?;
        let mut control = self.control.lock();
        self.storage.check_writable()?;
        if !control.saved().kept.contains_key(name) {
            return Ok(false);
        }
        control.save(|control| _ = control.kept.remove(name))?;
        self.trim(&control).map(|()| true)
    }

    pub fn standbys(&self) -> BTreeMap<String, Option<Lsn>> {
        let Ok(()) = self.storage.check_process() else { return BTreeMap::new() };
        let control = self.control.lock();
        let still_kept = |from: Lsn| (from >= self.storage.log.start()).then_some(from);
        let positions = control.saved().kept.iter().chain(&control.advanced);
        positions.map(|(name, &from)| (name.clone(), still_kept(from))).collect()
    }
}
