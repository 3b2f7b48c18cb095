//! `get`, `remove` and `dump`.

use std::ffi::OsStr;
use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use hashidx::Keys;
use indicatif::ProgressBar;

use crate::format::{Coding, Format, shown};
use crate::open::Place;
use crate::output::{Outcome, complain, entry_count};
use crate::progress;

const ENTRIES_PER_TICK: u64 = 4096;

pub fn get(place: &Place, key: &OsStr, coding: Coding, out: &mut impl Write) -> Result<Outcome> {
    let key = coding.argument("key", key)?;
    let (mut values, mut outcome) = (place.read()?.values(&key)?, Outcome::Negative);
    while let Some(value) = values.try_next()? {
        let value = coding.encode(value);
        ensure!(!value.contains(&b'\n'), "the value {} has a line feed; use --hex", shown(&value));
        out.write_all(&value)?;
        out.write_all(b"\n")?;
        outcome = Outcome::Success;
    }
    Ok(outcome)
}

pub fn remove(
    place: &Place,
    key: &OsStr,
    value: Option<&OsStr>,
    coding: Coding,
    out: &mut impl Write,
) -> Result<Outcome> {
    let key = coding.argument("key", key)?;
    let value = value.map(|value| coding.argument("value", value)).transpose()?;
    let index = place.write()?;
    let commit = match value {
        Some(value) => index.remove_value(&key, &value)?,
        None => index.remove(&key)?,
    };
    index.close()?;
    if commit.removed() == 0 {
        complain("not found");
        return Ok(Outcome::Negative);
    }
    writeln!(out, "removed {}", entry_count(commit.removed()))?;
    Ok(Outcome::Success)
}

pub fn dump(place: &Place, format: &Format, out: &mut impl Write) -> Result<Outcome> {
    let index = place.read()?;
    ensure!(
        index.keys() == Keys::Exact,
        "a hash-only index does not store its keys, so no dump would load back; use `backup`"
    );
    // A bar would cut through the lines on a terminal.
    let bar = match io::stdout().is_terminal() {
        true => ProgressBar::hidden(),
        false => progress::items("dumping", index.len()?),
    };
    let (mut scan, mut line, mut count) = (index.scan(), Vec::new(), 0);
    while let Some((key, value)) = scan.try_next()? {
        format.write(key, value, count == 0, &mut line)?;
        out.write_all(&line)?;
        count += 1;
        if count % ENTRIES_PER_TICK == 0 {
            bar.set_position(count);
        }
    }
    Ok(Outcome::Success)
}
