//! The start of every simulated I/O: its hooks, its count and its fault.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::machine::Machine;
use super::{Fault, Io, IoKind, SimDisk};
use crate::sync::native::MutexGuard;

/// An I/O under way: it holds the disk's lock, and knows its fault.
pub(super) struct Call<'a> {
    pub(super) machine: MutexGuard<'a, Machine>,
    pub(super) fault: Option<Fault>,
}

impl<'a> Call<'a> {
    /// Lets a fault that ends the call strike; otherwise the call goes on with the machine.
    pub(super) fn proceed(mut self) -> io::Result<MutexGuard<'a, Machine>> {
        let kind = match self.fault {
            None
            | Some(
                Fault::Short
                | Fault::SkipSync
                | Fault::LoseWrite
                | Fault::WriteZeros
                | Fault::MisplaceWrite,
            ) => return Ok(self.machine),
            Some(Fault::Kill) => {
                self.machine.kill();
                return Err(crashed());
            }
            Some(Fault::PowerCut(survivors)) => {
                self.machine.cut_power(&survivors);
                return Err(crashed());
            }
            Some(Fault::Fail | Fault::FailHalfway) => ErrorKind::Other,
            Some(Fault::FailWith(kind)) => kind,
        };
        Err(io::Error::new(kind, "injected fault"))
    }

    /// How many of `len` bytes a read or write moves, in multiples of `unit`.
    pub(super) fn transfer_len(&mut self, len: usize, unit: usize) -> usize {
        match self.fault {
            Some(Fault::Short) if len > unit => self.machine.rng.usize(1..len / unit) * unit,
            _ => len,
        }
    }

    pub(super) fn skips_sync(&self) -> bool {
        matches!(self.fault, Some(Fault::SkipSync))
    }
}

pub(super) fn crashed() -> io::Error {
    io::Error::other("the simulated process has crashed; `SimDisk::restart` starts another")
}

impl SimDisk {
    fn lock_if_running(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let machine = self.machine.lock();
        if machine.runs(self.process) { Ok(machine) } else { Err(crashed()) }
    }

    /// Runs the hooks of an I/O, counts it and finds its fault.
    pub(super) fn begin(&self, describe: impl FnOnce(&Machine) -> Io) -> io::Result<Call<'_>> {
        let mut machine = self.lock_if_running()?;
        let io = describe(&machine);
        let hooks = machine.script.hooks_for(&io);
        if !hooks.is_empty() {
            drop(machine);
            hooks.into_iter().for_each(|hook| hook(&io, self.process));
            machine = self.lock_if_running()?;
        }
        machine.history.record(&io);
        let fault = machine.script.fault_for(&io);
        Ok(Call { machine, fault })
    }

    pub(super) fn begin_at(&self, kind: IoKind, path: &Arc<Path>) -> io::Result<Call<'_>> {
        self.begin(|_| Io { kind, path: Arc::clone(path), bytes: 0..0 })
    }
}
