//! `load`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use hashidx::{BulkLoad, ENTRY_BYTES_MAX};
use indicatif::ProgressBar;

use crate::format::Format;
use crate::open::Place;
use crate::output::{Outcome, bytes_bar, describe, entry_count, with_spinner};

const LOAD_MEMORY_BYTES: usize = 128 << 20;
/// Far more than an entry can take, even in hexadecimal.
const LINE_BYTES_MAX: usize = 64 << 10;

pub fn run(
    place: &Place,
    file: Option<PathBuf>,
    format: &Format,
    out: &mut impl Write,
) -> Result<Outcome> {
    // First, so that a mistyped FILE creates no DIR.
    let input = Input::open(file)?;
    let index = place.create()?;
    let mut load = index.bulk_load(LOAD_MEMORY_BYTES);
    let bar = match input.is_typed {
        true => ProgressBar::hidden(),
        false => bytes_bar("reading", input.bytes),
    };
    let lines = BufReader::with_capacity(256 << 10, bar.wrap_read(input.reader));
    let read = read_all(lines, format, &mut load);
    drop(bar);

    // After a bad line too: all before it is stored, so the user can go on from there.
    let stored = with_spinner("storing", || {
        let stored = load.finish()?.inserted();
        index.close().map(|()| stored)
    });
    let stored = entry_count(stored.context("the load failed, and may have stored some entries")?);
    if let Err(error) = read {
        bail!("{}, {} (stored {stored} before this line)", input.name, describe(&error));
    }
    writeln!(out, "stored {stored}")?;
    Ok(Outcome::Success)
}

struct Input {
    name: String,
    reader: Box<dyn Read>,
    bytes: Option<u64>,
    is_typed: bool,
}

impl Input {
    fn open(path: Option<PathBuf>) -> Result<Self> {
        let Some(path) = path.filter(|path| path.as_os_str() != "-") else {
            let (name, is_typed) = ("standard input".to_owned(), io::stdin().is_terminal());
            return Ok(Self { name, reader: Box::new(io::stdin()), bytes: None, is_typed });
        };
        let name = path.display().to_string();
        let opened = File::open(&path).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.with_context(|| format!("cannot read {name}"))?;
        ensure!(!metadata.is_dir(), "{name} is a directory; the order is `load DIR FILE`");
        let (bytes, is_typed) = (metadata.is_file().then_some(metadata.len()), file.is_terminal());
        Ok(Self { name, reader: Box::new(file), bytes, is_typed })
    }
}

/// Sets aside the entries up to the first bad line.
fn read_all(mut input: impl BufRead, format: &Format, load: &mut BulkLoad) -> Result<()> {
    let (mut line, mut is_first) = (Vec::new(), true);
    for number in 1u64.. {
        let mut step = || {
            line.clear();
            if input.by_ref().take(LINE_BYTES_MAX as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                return Ok(false);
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
        "the line has more than {LINE_BYTES_MAX} bytes; the limit of a key and value is \
         {ENTRY_BYTES_MAX}"
    );
    Ok(())
}
