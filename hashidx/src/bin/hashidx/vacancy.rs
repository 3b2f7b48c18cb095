//! Telling what an interrupted creation leaves from other people's files with the same names.
//!
//! A creation makes both control files empty, then the log, and then writes the first control
//! file. A torn write may hold anything, so its bytes prove nothing: the log beside it does.

use std::fs::{self, DirEntry};
use std::path::Path;

use hashidx::wal::LogOptions;

/// The size of a new store's control file.
const CONTROL_BYTES: u64 = 4096;

/// Whether `dir`, which holds no store, has nothing in it that is somebody else's.
pub fn is_vacant(dir: &Path) -> bool {
    let log = dir.join("log");
    let has_both_controls = ["control", "control.copy"].iter().all(|it| dir.join(it).is_file());
    let has_intact_log = || LogOptions::new().read_only(true).open(&log).is_ok();
    entries(dir).all(|entry| match (entry.file_name().to_str(), entry.metadata()) {
        (Some("lost+found"), _) => true,
        (Some("control" | "control.copy"), Ok(file)) if file.is_file() && file.len() == 0 => true,
        (Some("control"), Ok(file)) => {
            file.is_file() && file.len() <= CONTROL_BYTES && has_intact_log()
        }
        (Some("log"), Ok(file)) => {
            file.is_dir() && has_both_controls && entries(&log).all(|it| is_part_of_a_log(&it))
        }
        _ => false,
    })
}

fn is_part_of_a_log(entry: &DirEntry) -> bool {
    let is_its_name =
        |name: &str| matches!(name, "lock" | "control.0" | "control.1") || name.ends_with(".seg");
    entry.file_name().to_str().is_some_and(is_its_name)
}

/// None if `dir` cannot be listed: the store creates it, or reports why.
fn entries(dir: &Path) -> impl Iterator<Item = DirEntry> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}
