//! Appending: checksum, claim, reserve, copy, release.

use std::io;

use zerocopy::IntoBytes;

use super::error::{LogError, Result};
use super::format::{FRAMING_BYTES, RECORD_BYTES_MAX, RecordHeader, Salt};
use super::options::Durability;
use super::ring::Reservation;
use super::shared::Shared;
use super::space::{Claim, Urgency};
use super::tail::Tail;
use crate::checksum::crc;
use crate::sync::spin_until;

/// How many bytes of small records are gathered into one write when a group bypasses the ring.
const GATHER_BYTES: usize = 256 << 10;

/// A record that is ready to be given a position.
pub(super) struct Checksummed<'a> {
    bytes: &'a [u8],
    crc: u32,
}

impl<'a> Checksummed<'a> {
    #[inline(always)]
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        if bytes.len() > RECORD_BYTES_MAX {
            return Err(LogError::TooLarge { bytes: bytes.len() });
        }
        Ok(Self { bytes, crc: crc(bytes) })
    }

    fn log_bytes(&self) -> u64 {
        (FRAMING_BYTES + self.bytes.len()) as u64
    }
}

/// The records of a group that starts at `position`, each with its header.
fn with_headers<'a>(
    group: &'a [Checksummed<'a>],
    salt: Salt,
    mut position: u64,
) -> impl Iterator<Item = (RecordHeader, &'a [u8])> {
    group.iter().enumerate().map(move |(index, record)| {
        let continues = index + 1 < group.len();
        let header = RecordHeader::new(salt, position, record.bytes.len(), continues, record.crc);
        position += record.log_bytes();
        (header, record.bytes)
    })
}

impl Shared {
    #[cold]
    pub(super) fn claim(&self, bytes: u64, urgency: Urgency) -> Result<Claim<'_>> {
        let end_rest = || {
            // Without a thread the log could not keep its promise to sync in time.
            let (dir, source) = (self.storage.segments.dir.path(), io::ErrorKind::WouldBlock);
            let no_thread = || LogError::io("start a thread for", dir, source.into());
            self.wake_background().then_some(()).ok_or_else(no_thread)
        };
        match self.space.claim(&self.storage, bytes, urgency, end_rest) {
            Err(error) if error.is_disk_full() && self.remove_mirror()? => {
                // The reserve takes back what the attempt has drawn from it.
                _ = self.space.shrink(&self.storage);
                self.space.claim(&self.storage, bytes, urgency, end_rest)
            }
            claim => claim,
        }
    }

    /// Appends a group, whatever the size limit, and returns its end without waiting for the disk.
    #[inline]
    pub(super) fn append(&self, group: &[Checksummed<'_>]) -> Result<u64> {
        let bytes = group.iter().map(Checksummed::log_bytes).sum();
        let claim = self.space.try_claim(&self.storage, bytes);
        let claim = claim.map_or_else(|| self.claim(bytes, Urgency::Ordinary), Ok)?;
        self.append_claimed(claim, group)
    }

    /// The same for a group whose space has been claimed.
    #[inline(always)]
    pub(super) fn append_claimed(
        &self,
        claim: Claim<'_>,
        group: &[Checksummed<'_>],
    ) -> Result<u64> {
        let bytes = group.iter().map(Checksummed::log_bytes).sum();
        let mut reservation = loop {
            match self.ring.reserve(bytes, || self.status().admits_appends()) {
                Some(reservation) => break reservation,
                None => self.wait_for_admission()?,
            }
        };
        claim.spend(bytes);
        let (range, eighth) = (reservation.range(), self.ring.capacity() / 8);
        self.quota.note_end(range.end);
        if bytes > 4 * eighth {
            return self.bypass_ring(reservation, group).map(|()| range.end);
        }
        if !reservation.has_room() {
            self.make_room(&reservation)?;
        }
        for (header, record) in with_headers(group, self.storage.salt(), range.start) {
            reservation.put(header.as_bytes(), record);
        }
        drop(reservation);

        if range.start ^ range.end >= eighth {
            self.request(Durability::Written);
        }
        if range.end > self.ring.drained() + 3 * eighth && self.ring.drains_early() {
            self.help_drain(range.end)?;
        }
        Ok(range.end)
    }

    /// Writing has fallen behind: the background thread has no core, or a lane's holder has none.
    ///
    /// Appenders wait here, before the ring is full. Were they to wait with their reservations
    /// instead, each would have to run again before the log could pass it.
    #[inline(never)]
    fn help_drain(&self, end: u64) -> Result<()> {
        let eighth = self.ring.capacity() / 8;
        if end > self.ring.drained() + 7 * eighth {
            return self.write_to(end - 7 * eighth);
        } else if self.written.is_led() {
            return Ok(());
        }
        // Parking frees the cores for a preempted holder. Then one appender writes, and the rest
        // have half the ring to go on with.
        let target = end - 3 * eighth;
        self.ring.wait_complete(target);
        let is_being_written = || self.written.is_led() || self.written.position() >= target;
        if spin_until(is_being_written) { Ok(()) } else { self.write_unless_led() }
    }

    #[cold]
    fn wait_for_admission(&self) -> Result<()> {
        self.status().check_writable()?;
        drop(self.maintenance.lock());
        Ok(())
    }

    /// An error means that the log is poisoned, so the unfilled reservation is never written.
    #[cold]
    fn make_room(&self, reservation: &Reservation<'_>) -> Result<()> {
        reservation.show_start();
        self.write_to(reservation.range().end - self.ring.capacity())
    }

    /// Writes a large group straight from the caller's memory, after everything before it.
    #[cold]
    fn bypass_ring(
        &self,
        mut reservation: Reservation<'_>,
        group: &[Checksummed<'_>],
    ) -> Result<()> {
        let range = reservation.range();
        reservation.show_start();
        self.write_to(range.start)?;
        let lead = self.written.lead().ok_or_else(|| self.status().stopped())?;
        self.with_tail(|tail, drain| {
            let records = with_headers(group, self.storage.salt(), range.start);
            write_gathered(tail, records, self.synced.position())
                .map(|()| reservation.bypass(drain))
        })?;
        drop(reservation);
        lead.finish(range.end);
        Ok(())
    }
}

fn write_gathered<'a>(
    tail: &mut Tail,
    records: impl Iterator<Item = (RecordHeader, &'a [u8])>,
    synced: u64,
) -> Result<()> {
    let mut gathered = Vec::new();
    for (header, record) in records {
        gathered.extend_from_slice(header.as_bytes());
        if gathered.len() + record.len() < GATHER_BYTES {
            gathered.extend_from_slice(record);
        } else {
            tail.write([&gathered, record], synced)?;
            gathered.clear();
        }
    }
    tail.write([&gathered, &[]], synced)
}
