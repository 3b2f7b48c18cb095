//! The open control file, and the decision of how much log to keep.

use std::collections::BTreeMap;

use pagecache::Lsn;

use super::control::{Control, FileEntry};
use super::control_file::ControlFile;
use super::error::{Result, StoreError};
use super::reshape::check_name;
use super::shared::Shared;
use super::wire::NUMBER_BYTES_MAX;
use crate::Durability;

const KEPT_NAMES_MAX: usize = 1024;
/// A crash sets a kept position back by at most one in this many bytes of the limit.
const UNSAVED_SHARE: u64 = 8;

/// The log is trimmed only while this is locked.
#[derive(Debug)]
pub(super) struct Ledger {
    pub(super) file: ControlFile,
    /// As saved. Only this decides what is trimmed, so a crash never finds less log than it names.
    pub(super) control: Control,
    /// The kept positions that have moved forward since.
    advanced: BTreeMap<String, Lsn>,
    /// Where each running backup needs the log from.
    pub(super) backups: Vec<Lsn>,
}

impl Ledger {
    pub(super) fn new(file: ControlFile, control: Control) -> Self {
        Self { file, control, advanced: BTreeMap::new(), backups: Vec::new() }
    }

    /// The next contents of the control file, with the space to save them.
    fn draft(&mut self, edit: impl FnOnce(&mut Control)) -> Result<Control> {
        let mut control = self.control.clone();
        control.kept.extend(self.advanced.clone());
        edit(&mut control);
        self.file.make_room(&control, 0).map(|()| control)
    }
}

impl Shared {
    /// Changes the control file durably. A failed write or sync poisons the store.
    pub(super) fn save(&self, ledger: &mut Ledger, edit: impl FnOnce(&mut Control)) -> Result<()> {
        let control = ledger.draft(edit)?;
        self.publish(ledger, control)
    }

    fn publish(&self, ledger: &mut Ledger, control: Control) -> Result<()> {
        ledger.file.save(&control).map_err(|error| self.poison(error))?;
        self.counters.recovery_from.set(control.checkpoint.redo.get());
        ledger.control = control;
        ledger.advanced.clear();
        Ok(())
    }

    /// Like [`Shared::save`], together with the page versions.
    pub(super) fn save_with_versions(
        &self,
        ledger: &mut Ledger,
        edit: impl FnOnce(&mut Control),
    ) -> Result<()> {
        let draft = ledger.draft(|control| {
            control.versions.get_or_insert_default();
            edit(control);
        })?;
        let publish = |digest| self.publish(ledger, Control { versions: Some(digest), ..draft });
        self.versions.save(publish).map_err(|error| self.poison(error))
    }

    /// Secures the space for checkpoints to list one more file.
    pub(super) fn make_room_for_file(&self, name: &str) -> Result<()> {
        if self.options.read_only {
            return Ok(());
        }
        self.make_room_in_control(&mut self.ledger.lock(), FileEntry::encoded_bytes_max(name))
    }

    /// Secures the space to save the files as they are now, with `more_bytes`.
    pub(super) fn make_room_in_control(
        &self,
        ledger: &mut Ledger,
        more_bytes: usize,
    ) -> Result<()> {
        let Ledger { file, control, .. } = ledger;
        let rest = control.without_files();
        // A kept position takes more bytes as it advances.
        let growth = more_bytes + rest.kept.len() * NUMBER_BYTES_MAX;
        file.make_room(&rest, self.catalog.read().encoded_bytes_max() + growth)
    }

    /// Drops the log that no recovery, backup or standby needs.
    pub(super) fn trim(&self, ledger: &Ledger) -> Result<()> {
        let redo = ledger.control.checkpoint.redo;
        let oldest_allowed = Lsn::new(redo.get().saturating_sub(self.options.kept_bytes_max()));
        let start = self.log.start().max(oldest_allowed);
        // A standby that has lost any of its log has no use for the rest.
        let standbys = ledger.control.kept.values().filter(|&&from| from >= start);
        let needed = standbys.chain(&ledger.backups).fold(redo, |needed, &from| needed.min(from));
        self.log.trim_front(needed).map_err(|error| self.log_failed(error))
    }

    pub(super) fn keep_log(&self, name: &str, from: Lsn) -> Result<()> {
        check_name(name)?;
        self.check_process()?;
        let mut ledger = self.ledger.lock();
        self.check_writable()?;
        self.check_log_has(from)?;
        // A position inside a record must fail now, and not when the log is trimmed to it.
        self.log.read_from(from).map_err(|error| self.log_failed(error))?;
        // Any later save takes the position along, and a crash must not leave it past the log's end.
        self.wait(from, Durability::Sync)?;
        let space_left = self.log.disk_limit().get().saturating_sub(self.log.end().get());
        let slack = space_left.min(self.options.kept_bytes_max() / UNSAVED_SHARE);
        let may_stand_in = |saved: Lsn| {
            (self.log.start()..=from).contains(&saved) && from.get() - saved.get() <= slack
        };
        match ledger.control.kept.get(name) {
            Some(&saved) if may_stand_in(saved) => {
                ledger.advanced.insert(name.to_owned(), from);
                Ok(())
            }
            None if ledger.control.kept.len() >= KEPT_NAMES_MAX => {
                Err(StoreError::LimitReached { what: "standbys", limit: KEPT_NAMES_MAX as u64 })
            }
            _ => {
                self.make_room_in_control(&mut ledger, name.len() + 2 * NUMBER_BYTES_MAX)?;
                self.save(&mut ledger, |control| _ = control.kept.insert(name.to_owned(), from))?;
                // The position is kept, whether or not the space before it comes back now.
                _ = self.trim(&ledger);
                Ok(())
            }
        }
    }

    pub(super) fn release_log(&self, name: &str) -> Result<bool> {
        self.check_process()?;
        let mut ledger = self.ledger.lock();
        self.check_writable()?;
        if !ledger.control.kept.contains_key(name) {
            return Ok(false);
        }
        self.save(&mut ledger, |control| _ = control.kept.remove(name))?;
        self.trim(&ledger).map(|()| true)
    }

    pub(super) fn kept_log(&self) -> BTreeMap<String, Option<Lsn>> {
        let ledger = self.ledger.lock();
        let still_kept = |from: Lsn| (from >= self.log.start()).then_some(from);
        let mut kept = ledger.control.kept.clone();
        kept.extend(ledger.advanced.clone());
        kept.into_iter().map(|(name, from)| (name, still_kept(from))).collect()
    }

    pub(super) fn check_log_has(&self, wanted: Lsn) -> Result<()> {
        let (start, end) = (self.log.start(), self.log.end());
        if !(start..=end).contains(&wanted) {
            return Err(StoreError::LogUnavailable { wanted, start, end });
        }
        Ok(())
    }
}
