//! `load`.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use hashidx::{BulkLoad, ENTRY_BYTES_MAX, KEY_BYTES_MAX, OnExisting, VALUE_BYTES_MAX};

use crate::format::Format;
use crate::input::Input;
use crate::open::Place;
use crate::output::{Outcome, describe, entry_count, with_spinner};

const LOAD_MEMORY_BYTES: usize = 128 << 20;

/// Even in hexadecimal, a key and its separator lie within so many bytes, and an entry within these.
const KEY_TEXT_BYTES_MAX: usize = 4 * KEY_BYTES_MAX;
const LINE_BYTES_MAX: usize = 2 * ENTRY_BYTES_MAX + KEY_TEXT_BYTES_MAX;

/// What to do with a key that has a value.
#[derive(Clone, Copy, Debug, clap::Args)]
#[group(multiple = false)]
pub struct Existing {
    /// Leave each key of the input only the value of its last line
    #[arg(long)]
    replace: bool,
    /// Stop at a key that has a value, in the index or in another line
    #[arg(long)]
    unique: bool,
}

pub fn run(
    place: &Place,
    file: Option<PathBuf>,
    (format, existing): (&Format, Existing),
    out: &mut impl Write,
) -> Result<Outcome> {
    // First, so that a mistyped FILE creates no DIR.
    let mut input = Input::open(file, "load DIR FILE")?;
    let index = place.create()?;
    let mut load = index.bulk_load(LOAD_MEMORY_BYTES).on_existing(match existing {
        Existing { replace: true, .. } => OnExisting::Replace,
        Existing { unique: true, .. } => OnExisting::Refuse,
        _ => OnExisting::Add,
    });
    let read =
        read_all(BufReader::with_capacity(256 << 10, input.with_progress()), format, &mut load);
    if let Err(error) = read {
        bail!("{}, {} (nothing was stored)", input.name, describe(&error));
    }
    let stored = with_spinner("storing", || load.finish());
    let stored = entry_count(stored.context("the load failed")?.inserted());
    with_spinner("closing", || index.close())
        .context("the entries are stored, but closing failed")?;
    writeln!(out, "stored {stored}")?;
    Ok(Outcome::Success)
}

/// Sets aside the entries up to the first bad line.
fn read_all(mut input: impl BufRead, format: &Format, load: &mut BulkLoad) -> Result<()> {
    let (mut line, mut is_first) = (Vec::new(), true);
    for number in 1u64.. {
        let mut step = || {
            line.clear();
            if input.by_ref().take(KEY_TEXT_BYTES_MAX as u64).read_until(b'\n', &mut line)? == 0 {
                return Ok(false);
            }
            if line.len() == KEY_TEXT_BYTES_MAX && line.last() != Some(&b'\n') {
                // What is no entry is refused before more of it is read.
                format.check_start(&line, is_first)?;
                input.by_ref().take(LINE_BYTES_MAX as u64).read_until(b'\n', &mut line)?;
            }
            if line.pop_if(|last| *last == b'\n').is_none() {
                format.check_encoding(&line, is_first)?;
                check_unended(&line, is_first)?;
            }
            if let Some((key, value)) = format.read(&line, is_first)? {
                load.push(&key, &value)?;
                is_first = false;
            }
            anyhow::Ok(true)
        };
        if !step().with_context(|| format!("line {number}"))? {
            break;
        }
    }
    Ok(())
}

/// Checks a line that the input or the limit has ended, and no line feed.
fn check_unended(line: &[u8], is_first: bool) -> Result<()> {
    ensure!(
        !(is_first && line.trim_ascii_end().contains(&b'\r')),
        "the lines end with a carriage return alone; convert them with `tr '\\r' '\\n'`"
    );
    ensure!(
        line.len() <= LINE_BYTES_MAX,
        "the line has more than {LINE_BYTES_MAX} bytes; the limit of a value is \
         {VALUE_BYTES_MAX}"
    );
    Ok(())
}
