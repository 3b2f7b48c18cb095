//! Opening a directory: finding the log's end, telling a torn tail from damage, and making what
//! was found durable.

use std::sync::Arc;

use pagecache::Lsn;
use pagecache::fs::{Access, Sharing};
use zerocopy::IntoBytes;

use super::control::{Control, ControlFiles, Found, may_hold_log};
use super::dir::{Dir, NamedFile};
use super::error::{LogError, Result};
use super::format::{LogId, Mark};
use super::options::LogOptions;
use super::scan::Scanner;
use super::segments::Segments;

const CHUNK_BYTES: u64 = 128 << 10;

/// What [`LogOptions::salvage`] kept and what it gave up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogSalvage {
    /// The end of the last record that was kept, which is now the end of the log.
    pub end: Lsn,
    /// How many bytes after `end` were known to be synced, and are lost. Records that the log did
    /// not know to be synced are lost too, and are not counted.
    pub lost_bytes: u64,
    /// The error with which the log refused to open; `None` if it needed no salvage.
    pub damage: Option<LogError>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnDamage {
    Refuse,
    /// Keeps what is intact from the start on, or from `needed` on if the damage comes earlier.
    KeepPrefix {
        needed: u64,
    },
}

/// A locked log that ends at `control.synced`.
pub(super) struct Recovered {
    pub(super) segments: Arc<Segments>,
    pub(super) control: Control,
    /// `None` if the log is read-only.
    pub(super) files: Option<ControlFiles>,
    pub(super) lock: Option<NamedFile>,
    pub(super) was_clean: bool,
    pub(super) report: LogSalvage,
}

pub(super) fn recover(dir: Dir, options: &LogOptions, on_damage: OnDamage) -> Result<Recovered> {
    let (lock, mut found) = find_or_create(&dir, options)?;
    let control = &mut found.control;
    let segments = Arc::new(Segments { dir, id: control.id, bytes: control.segment_bytes });
    let Survey { end, synced, damage } = match (survey(&segments, control)?, on_damage) {
        (Survey { damage: Some(damage), .. }, OnDamage::Refuse) => return Err(damage),
        (front, OnDamage::KeepPrefix { needed })
            if front.end < needed && needed <= front.synced =>
        {
            control.start_at(needed, needed);
            let rest = survey(&segments, control)?;
            Survey { damage: rest.damage.or(front.damage), ..rest }
        }
        (survey, _) => survey,
    };
    let was_clean = control.clean && end == control.synced && damage.is_none();
    let report = LogSalvage { end: Lsn::new(end), lost_bytes: synced.saturating_sub(end), damage };
    if options.read_only {
        control.synced = end;
        return Ok(Recovered {
            segments,
            control: found.control,
            files: None,
            lock,
            was_clean,
            report,
        });
    }
    if !was_clean {
        tracing::info!(dir = %segments.dir.path.display(), end, "recovering a log");
        adopt(&segments, synced, end)?;
        control.end_at(end);
    }
    control.clean = false;
    let (control, files) = found.save(&segments.dir)?;
    Ok(Recovered { segments, control, files: Some(files), lock, was_clean, report })
}

fn find_or_create(dir: &Dir, options: &LogOptions) -> Result<(Option<NamedFile>, Found)> {
    let may_create = options.create && !options.read_only;
    let not_found = || LogError::NotFound { dir: dir.path.clone() };
    if !may_hold_log(&dir.names()?) {
        if !may_create {
            return Err(not_found());
        }
        dir.create()?;
    }
    let lock = dir.lock(if options.read_only { Sharing::Shared } else { Sharing::Exclusive })?;
    let found = match Found::in_dir(dir)? {
        Some(found) => found,
        None if may_create => {
            let (id, start) = options.origin.unwrap_or_else(|| (LogId::random(), Lsn::default()));
            Found::create(dir, Control::new(id, options.segment_bytes, start.get()))?
        }
        None => return Err(not_found()),
    };
    Ok((lock, found))
}

struct Survey {
    /// The end of the last whole group.
    end: u64,
    /// How far the log is known to have been synced.
    synced: u64,
    /// What stopped the scan, if it stopped before `synced`.
    damage: Option<LogError>,
}

/// Verifies every record, and changes nothing. It looks past the end of a closed log too, since
/// the control file may be older than the segments.
fn survey(segments: &Arc<Segments>, control: &Control) -> Result<Survey> {
    let mut scanner = Scanner::new(segments.clone(), control.epochs.clone(), control.start);
    let mut end = control.start;
    let defect = loop {
        match scanner.advance(u64::MAX) {
            // A cut inside a group leaves the group's front as a whole one.
            Ok(frame) if frame.continues() && !scanner.ends_epoch() => {}
            Ok(_) => end = scanner.position(),
            Err(error) if error.is_defect() => break error,
            Err(error) => return Err(error),
        }
    };
    let synced = control.synced.max(highest_mark(segments, control, end)?);
    // Intact bytes after bad ones prove nothing: a power cut keeps any subset of unsynced sectors.
    Ok(Survey { end, synced, damage: (end < synced).then_some(defect) })
}

/// The highest position that a mark in the segment of `from`, or in a later one, calls synced.
fn highest_mark(segments: &Segments, control: &Control, from: u64) -> Result<u64> {
    let mut highest = 0;
    let mut chunk = vec![0; CHUNK_BYTES.min(segments.file_bytes()) as usize];
    // Marks in earlier segments say no more than the control file does.
    let first = segments.start(from.max(control.synced).saturating_sub(1));
    for start in segments.dir.segment_starts()?.into_iter().filter(|&start| start >= first) {
        let file = match segments.open(start, Access::Read) {
            Err(error) if error.is_defect() => continue,
            opened => opened?,
        };
        for offset in (0..segments.file_bytes()).step_by(chunk.len()) {
            let read = file.read(&mut chunk, offset)?;
            highest = highest.max(Mark::highest(control.salt(), &chunk[..read]).unwrap_or(0));
        }
    }
    Ok(highest)
}

/// Makes the bytes from `position` to `end` durable. A sync alone would not do: after one has
/// failed, the cache can hold bytes that it no longer means to write. So they are written again.
fn adopt(segments: &Segments, mut position: u64, end: u64) -> Result<()> {
    let mut chunk = vec![0; CHUNK_BYTES.min(end.saturating_sub(position)) as usize];
    while position < end {
        let file = segments.open(position, Access::Write)?;
        file.write(segments.header(position).as_bytes(), 0)?;
        let stop = end.min(segments.end(position));
        while position < stop {
            let (len, offset) = (CHUNK_BYTES.min(stop - position), segments.offset(position));
            let chunk = &mut chunk[..len as usize];
            if file.read(chunk, offset)? < chunk.len() {
                return Err(file.damaged(offset));
            }
            file.write(chunk, offset)?;
            position += len;
        }
        file.sync()?;
    }
    Ok(())
}
