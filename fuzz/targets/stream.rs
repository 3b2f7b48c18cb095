//! The stream that a standby applies: its records, and its frames with their checksums recomputed.

#![no_main]

use arbitrary::Arbitrary;
use dbparts_fuzz::calls::{self, Call};
use dbparts_fuzz::disk;
use dbparts_fuzz::edit::{Edit, SeriesEdit, edited};
use dbparts_fuzz::seal::{self, STREAM_HEADER_BYTES};
use dbparts_fuzz::specimen::{BACKUP_DIR, SPECIMEN, store_options};
use wal::FRAMING_BYTES;

const BATCH: u16 = 2;
const FAREWELL: u16 = 3;
const RECORDS_PER_BATCH: usize = 40;

#[derive(Arbitrary, Debug)]
enum Then {
    Read,
    Promote,
    Restart,
    ApplyOriginal,
}

#[derive(Arbitrary, Debug)]
struct Input {
    then: Then,
    record_edits: Vec<SeriesEdit>,
    frame_edits: Vec<SeriesEdit>,
    after_sealing: Option<Edit>,
    calls: Vec<Call>,
}

/// The primary's own greeting, and unsealed frames for `records`.
fn frames(records: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let header = &SPECIMEN.stream[..STREAM_HEADER_BYTES];
    let greeting_bytes = u32::from_le_bytes(*header[12..].first_chunk().unwrap()) as usize;
    let mut position = u64::from_le_bytes(*header[24..].first_chunk().unwrap());
    let frame = |kind: u16, position: u64, payload: &[u8]| {
        let mut frame = [header, payload].concat();
        frame[10..12].copy_from_slice(&kind.to_le_bytes());
        frame[12..16].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        frame[24..32].copy_from_slice(&position.to_le_bytes());
        frame
    };
    let mut frames = vec![SPECIMEN.stream[..STREAM_HEADER_BYTES + greeting_bytes].to_vec()];
    for batch in records.chunks(RECORDS_PER_BATCH) {
        let mut payload = Vec::new();
        batch.iter().for_each(|record| put_string(&mut payload, record));
        frames.push(frame(BATCH, position, &payload));
        position += batch.iter().map(|record| (FRAMING_BYTES + record.len()) as u64).sum::<u64>();
    }
    frames.push(frame(FAREWELL, position, &[]));
    frames
}

fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    let mut length = bytes.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend_from_slice(bytes);
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let records = edited(&SPECIMEN.records, &input.record_edits);
    let mut frames = edited(&frames(&records), &input.frame_edits);
    frames.iter_mut().for_each(|frame| seal::stream_frame(frame));
    let mut stream = frames.concat();
    input.after_sealing.iter().for_each(|edit| edit.apply(&mut stream));

    let disk = disk::copy_of(&SPECIMEN.closed);
    let standby = store_options(&disk).open_standby(BACKUP_DIR).unwrap();
    let applied = standby.apply(&stream[..]);
    if input.record_edits.len() + input.frame_edits.len() == 0 && input.after_sealing.is_none() {
        applied.expect("framing alone does no harm");
    }
    let standby = match input.then {
        Then::Read => Ok(standby),
        Then::Promote => standby.promote().map(|_| standby),
        Then::Restart => {
            _ = standby.position();
            store_options(&disk.restart()).open_standby(BACKUP_DIR)
        }
        Then::ApplyOriginal => standby.apply(&SPECIMEN.stream[..]).map(|_| standby),
    };
    if let Ok(standby) = standby {
        calls::make(&input.calls, standby.store());
    }
});
