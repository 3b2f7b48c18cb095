//! The format of the stream from a primary to a standby: a greeting, batches of records, a farewell.

use std::io::Read;

use pagecache::Lsn;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::checksum::crc;
use crate::store::error::StreamFault;
use crate::{LogId, RECORD_BYTES_MAX};

const MAGIC: [u8; 8] = *b"dbpstrm\n";
const VERSION: u16 = 2;
/// A batch is sent once it has this many bytes.
pub const BATCH_BYTES: usize = 256 << 10;
const PAYLOAD_BYTES_MAX: usize = BATCH_BYTES + RECORD_BYTES_MAX + 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Carries the primary's timelines.
    Greeting = 1,
    /// Carries records, each after its length. An empty one is a sign of life.
    Batch = 2,
    Farewell = 3,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    magic: [u8; 8],
    version: U16,
    kind: U16,
    payload_bytes: U32,
    log_id: U64,
    position: U64,
    payload_checksum: U32,
    /// Covers all the fields before it.
    checksum: U32,
}

const HEAD_BYTES: usize = 40;
static_assertions::assert_eq_size!(Head, [u8; HEAD_BYTES]);

impl Head {
    fn expected_checksum(&self) -> u32 {
        crc(&self.as_bytes()[..std::mem::offset_of!(Self, checksum)])
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub kind: Kind,
    pub log_id: LogId,
    /// Where in the log the message starts.
    pub position: Lsn,
}

impl Message {
    /// Makes `out` a message whose payload is yet to be appended.
    pub fn begin(out: &mut Vec<u8>) {
        out.clear();
        out.resize(HEAD_BYTES, 0);
    }

    pub fn payload(message: &[u8]) -> &[u8] {
        &message[HEAD_BYTES..]
    }

    pub fn seal(self, message: &mut [u8]) {
        let payload = Self::payload(message);
        let mut head = Head {
            magic: MAGIC,
            version: VERSION.into(),
            kind: (self.kind as u16).into(),
            payload_bytes: (payload.len() as u32).into(),
            log_id: self.log_id.get().into(),
            position: self.position.get().into(),
            payload_checksum: crc(payload).into(),
            checksum: U32::ZERO,
        };
        head.checksum = head.expected_checksum().into();
        message[..HEAD_BYTES].copy_from_slice(head.as_bytes());
    }
}

/// Reads messages, and never a byte past the one that it returns.
pub struct Messages<R> {
    source: R,
    payload: Vec<u8>,
    /// Where the latest message starts and ends in the stream.
    start: u64,
    end: u64,
}

impl<R: Read> Messages<R> {
    pub fn new(source: R) -> Self {
        Self { source, payload: Vec::new(), start: 0, end: 0 }
    }

    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The fault to report if the latest message makes no sense.
    pub fn damaged(&self) -> StreamFault {
        StreamFault::Damaged { offset: self.start }
    }

    pub fn next(&mut self) -> Result<Message, StreamFault> {
        self.start = self.end;
        let head = self.read_head()?;
        let kinds = [Kind::Greeting, Kind::Batch, Kind::Farewell];
        let kind = kinds.into_iter().find(|&kind| kind as u16 == head.kind.get());
        let bytes = head.payload_bytes.get() as usize;
        let kind = kind.filter(|_| bytes <= PAYLOAD_BYTES_MAX).ok_or(self.damaged())?;
        self.read(bytes)?;
        if head.payload_checksum != crc(&self.payload) {
            return Err(self.damaged());
        }
        let (log_id, position) = (LogId::new(head.log_id.get()), Lsn::new(head.position.get()));
        Ok(Message { kind, log_id, position })
    }

    fn read_head(&mut self) -> Result<Head, StreamFault> {
        let read = self.read(HEAD_BYTES);
        if self.payload.iter().zip(MAGIC).any(|(&found, expected)| found != expected) {
            return Err(self.damaged());
        }
        read?;
        let mut head = Head::new_zeroed();
        head.as_mut_bytes().copy_from_slice(&self.payload);
        if head.checksum != head.expected_checksum() {
            return Err(self.damaged());
        }
        if head.version.get() > VERSION {
            return Err(StreamFault::NewerFormat { version: head.version.get() });
        }
        Ok(head)
    }

    /// The buffer grows only as bytes arrive, whatever length the stream claims.
    fn read(&mut self, bytes: usize) -> Result<(), StreamFault> {
        self.payload.clear();
        let mut limited = self.source.by_ref().take(bytes as u64);
        let found = limited.read_to_end(&mut self.payload).map_err(StreamFault::Read)?;
        self.end += found as u64;
        if found < bytes { Err(StreamFault::Truncated { offset: self.end }) } else { Ok(()) }
    }
}
