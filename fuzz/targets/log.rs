//! A log's segments and control file: damaged, renamed, or forged with good checksums.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use dbparts_fuzz::disk;
use dbparts_fuzz::edit::Edit;
use dbparts_fuzz::seal::{self, Salt};
use dbparts_fuzz::specimen::{LOG_ID, log_options, records_from};
use pagecache::fs::{FileSystem, SimDisk};
use wal::{Log, LogError, LogOptions, Lsn};

const DIR: &str = "/log";
const CONTROLS: [&str; 2] = ["/log/control.0", "/log/control.1"];
/// The zeros after this are room to grow.
const CONTROL_USED_BYTES: usize = 128;
const SEGMENT_BYTES: u64 = 256;
const RECORDS_OFFSET: u64 = 512;
const EPOCHS: u8 = 3;

fn options(disk: &SimDisk) -> LogOptions {
    log_options(disk).segment_bytes(SEGMENT_BYTES).ring_bytes(512).spare_segments(2)
}

/// A trimmed log of three epochs, with groups, recycled segments and a mirror: crashed, and closed.
static LOGS: LazyLock<[SimDisk; 2]> = LazyLock::new(|| {
    let fill = |log: &Log| {
        let ends = [0, 1, 40, 300].map(|bytes| log.append(&vec![bytes as u8; bytes]).unwrap());
        log.append_group(&[[1; 30], [2; 30], [3; 30]]).unwrap();
        ends
    };
    let disk = SimDisk::new(0);
    let log = options(&disk).open(DIR).unwrap();
    let first = fill(&log);
    log.cut_back(fill(&log)[2]).unwrap();
    fill(&log);
    let disk = disk.restart();
    let log = options(&disk).open(DIR).unwrap();
    fill(&log);
    log.trim_front(first[3]).unwrap();
    log.append(b"last").unwrap();
    log.append_group_with(&[[4; 20], [5; 20]], wal::Durability::Written).unwrap();
    let crashed = disk.fork(0);
    log.close().unwrap();
    [crashed, disk]
});

#[derive(Arbitrary, Debug)]
enum Damage {
    Bytes { file: u8, edit: Edit },
    Remove { file: u8 },
    Rename { file: u8, segment: Position },
    Control { both: bool, edit: Edit },
    Mark { file: u8, slot: u8, epoch: u8, synced: Position },
    Record { start: u16, epoch: u8, continues: bool, bytes: u8 },
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Position {
    Near(u16),
    Far(u64),
}

impl Position {
    fn get(self) -> u64 {
        match self {
            Self::Near(position) => u64::from(position) % 4096,
            Self::Far(position) => position,
        }
    }
}

fn segment(position: u64) -> PathBuf {
    format!("{DIR}/{:016x}.seg", position - position % SEGMENT_BYTES).into()
}

impl Damage {
    /// Gives up where the file or the place is not there.
    fn apply(&self, disk: &SimDisk) -> Option<()> {
        let files = disk.files();
        let path = |file: u8| files.get(usize::from(file).checked_rem(files.len())?);
        let salt = |epoch: u8| Salt::new(LOG_ID, (epoch % EPOCHS).into());
        match *self {
            Self::Bytes { file, ref edit } => {
                let mut bytes = disk.contents(path(file)?).ok()?;
                edit.apply(&mut bytes);
                disk::write(disk, path(file)?, &bytes);
            }
            Self::Remove { file } => disk.remove(path(file)?).ok()?,
            Self::Rename { file, segment: to } => {
                disk.rename(path(file)?, &segment(to.get())).ok()?;
                disk.damage(segment(to.get()), 24, &(to.get() & !255).to_le_bytes()).ok()?;
            }
            Self::Control { both, ref edit } => {
                let mut bytes = disk.contents(CONTROLS[0]).ok()?;
                bytes.resize(CONTROL_USED_BYTES, 0);
                edit.apply(&mut bytes);
                seal::log_control(&mut bytes);
                CONTROLS[..=both.into()].iter().for_each(|path| disk::write(disk, path, &bytes));
            }
            Self::Mark { file, slot, epoch, synced } => {
                let offset = u64::from(slot % 50) * 16;
                disk.damage(path(file)?, offset, &salt(epoch).mark(synced.get())).ok()?;
            }
            Self::Record { start, epoch, continues, bytes } => {
                let start = u64::from(start) % 2048;
                let framed = salt(epoch).framed(start, continues, &vec![9; bytes.into()]);
                for (at, byte) in (start..).zip(framed) {
                    disk.damage(segment(at), RECORDS_OFFSET + at % SEGMENT_BYTES, &[byte]).ok()?;
                }
            }
        }
        Some(())
    }
}

#[derive(Arbitrary, Debug)]
struct Input {
    is_closed: bool,
    salvages: bool,
    trim: Option<Position>,
    cut: Option<Position>,
    damage: Vec<Damage>,
}

fn contents(log: &Log) -> Result<Vec<Vec<u8>>, LogError> {
    records_from(log, log.start())
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let original = &LOGS[usize::from(input.is_closed)];
    let disk = original.fork(0);
    input.damage.iter().for_each(|damage| _ = damage.apply(&disk));

    // A forged control file can set the epoch back, so that old bytes pass for new ones.
    let is_honest = !input.damage.iter().any(|it| matches!(it, Damage::Control { .. }));
    let has_forged_record = input.damage.iter().any(|it| matches!(it, Damage::Record { .. }));

    let is_salvaged = input.salvages && options(&disk).salvage(DIR).is_ok();
    let log = match options(&disk).create(false).open(DIR) {
        Ok(log) => log,
        Err(error) => return assert!(!(is_salvaged && is_honest), "after a salvage: {error}"),
    };
    let found = contents(&log);
    if is_honest && !has_forged_record {
        let appended = contents(&options(&original.fork(0)).open(DIR).unwrap()).unwrap();
        assert!(appended.starts_with(&found.unwrap()), "it holds what was never appended");
    }

    _ = input.trim.map(|at| log.trim_front(Lsn::new(at.get())));
    _ = input.cut.map(|at| log.cut_back(Lsn::new(at.get())));
    let before = log.append(&[7; 300]).and_then(|_| contents(&log));
    let after = options(&disk.restart()).open(DIR).and_then(|log| contents(&log));
    if is_honest {
        let before = before.unwrap();
        assert_eq!(before.last().unwrap(), &[7; 300]);
        assert_eq!(after.unwrap(), before);
    }
});
