//! Appending: checksum, claim, reserve, copy, release.

use zerocopy::IntoBytes;

use super::background::Requests;
use super::error::{LogError, Result};
use super::format::{FRAMING_BYTES, Frame, RECORD_BYTES_MAX, Salt};
use super::ring::Reservation;
use super::shared::Shared;
use super::space::{Claim, Urgency};
use super::stage::Turn;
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
    #[inline]
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        if bytes.len() > RECORD_BYTES_MAX {
            return Err(LogError::TooLarge { bytes: bytes.len() });
        }
        Ok(Self { bytes, crc: crc(bytes) })
    }

    #[inline]
    fn log_bytes(&self) -> u64 {
        (FRAMING_BYTES + self.bytes.len()) as u64
    }
}

/// The records of a group that starts at `position`, each with its frame.
#[inline]
fn framed<'a>(
    group: &'a [Checksummed<'a>],
    salt: Salt,
    mut position: u64,
) -> impl Iterator<Item = (Frame, &'a [u8])> {
    group.iter().enumerate().map(move |(index, record)| {
        let continues = index + 1 < group.len();
        let frame = Frame::new(salt, position, record.bytes.len(), continues, record.crc);
        position += record.log_bytes();
        (frame, record.bytes)
    })
}

impl Shared {
    /// Appends a group, whatever the size limit, and returns its end without waiting for the disk.
    #[inline(always)]
    pub(super) fn append(&self, group: &[Checksummed<'_>]) -> Result<u64> {
        let bytes = group.iter().map(Checksummed::log_bytes).sum();
        let claim =
            self.try_claim(bytes).map_or_else(|| self.claim(bytes, Urgency::Ordinary), Ok)?;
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
            match self.ring.reserve(bytes, || self.admits_appends()) {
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
        for (frame, record) in framed(group, self.salt(), range.start) {
            reservation.put(frame.as_bytes(), record);
        }
        drop(reservation);

        if range.start ^ range.end >= eighth {
            self.request_write();
        }
        if range.end > self.ring.drained() + 3 * eighth && self.ring.drains_early() {
            self.help_drain(range.end)?;
        }
        Ok(range.end)
    }

    #[cold]
    fn request_write(&self) {
        self.requests.iter().for_each(Requests::write);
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
        let is_in_hand = || self.written.is_led() || self.written.position() >= target;
        if spin_until(is_in_hand) { Ok(()) } else { self.write_unless_led() }
    }

    #[cold]
    fn wait_for_admission(&self) -> Result<()> {
        self.check_writable()?;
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
        let Turn::Lead(lead) = self.written.turn(u64::MAX) else { return Err(self.stopped()) };
        self.with_writer(|writer| {
            let records = framed(group, self.salt(), range.start);
            write_gathered(&mut writer.tail, records, self.synced.position())?;
            reservation.bypass(&mut writer.drain);
            Ok(())
        })?;
        drop(reservation);
        lead.finish(range.end);
        Ok(())
    }
}

fn write_gathered<'a>(
    tail: &mut Tail,
    records: impl Iterator<Item = (Frame, &'a [u8])>,
    synced: u64,
) -> Result<()> {
    let mut gathered = Vec::new();
    for (frame, record) in records {
        gathered.extend_from_slice(frame.as_bytes());
        if gathered.len() + record.len() < GATHER_BYTES {
            gathered.extend_from_slice(record);
        } else {
            tail.write([&gathered, record], synced)?;
            gathered.clear();
        }
    }
    tail.write([&gathered, &[]], synced)
}
