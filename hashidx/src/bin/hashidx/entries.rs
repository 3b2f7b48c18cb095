//! `put`, `get`, `remove` and `dump`.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use hashidx::Keys;

use crate::coding::Coding;
use crate::format::WriteArgs;
use crate::input::Input;
use crate::open::Place;
use crate::output::{Outcome, complain, entry_count, shown};

/// A key of an index, as `put`, `get` and `remove` take it.
#[derive(Debug, clap::Args)]
pub struct Key {
    #[command(flatten)]
    place: Place,
    /// The key; put `--` before one that starts with a dash
    key: OsString,
    #[command(flatten)]
    coding: Coding,
}

pub fn put(
    Key { place, key, coding }: &Key,
    file: Option<&Path>,
    out: &mut impl Write,
) -> Result<Outcome> {
    let key = coding.decode("key", key.as_encoded_bytes())?;
    // First, so that a mistyped FILE creates no DIR.
    let input = Input::open(file, "put DIR KEY FILE").map_err(|error| {
        anyhow!("{error:#}; the value comes from a file, or `printf VALUE | hashidx put DIR KEY`")
    })?;
    let (index, failure) = (place.create()?, format!("cannot store {}", input.name));
    let commit = index.put_from(&key, input.with_progress());
    let removed = commit.context(failure)?.removed();
    index.close()?;
    writeln!(out, "stored 1 entry, and removed {}", entry_count(removed))?;
    Ok(Outcome::Success)
}

pub fn get_raw(Key { place, key, coding }: &Key, out: &mut impl Write) -> Result<Outcome> {
    let (key, index) = (coding.decode("key", key.as_encoded_bytes())?, place.read()?);
    let count = index.count(&key)?;
    ensure!(count <= 1, "the key has {count} values, and --raw could not keep them apart");
    let Some(mut value) = index.reader(&key)? else { return Ok(Outcome::Negative) };
    match io::copy(&mut value, out).map_err(io::Error::downcast::<hashidx::Error>) {
        Ok(_) => Ok(Outcome::Success),
        Err(Ok(of_index)) => Err(of_index.into()),
        Err(Err(of_output)) => Err(of_output.into()),
    }
}

pub fn get(Key { place, key, coding }: &Key, out: &mut impl Write) -> Result<Outcome> {
    let key = coding.decode("key", key.as_encoded_bytes())?;
    let (mut values, mut outcome) = (place.read()?.values(&key)?, Outcome::Negative);
    while let Some(value) = values.try_next()? {
        let value = coding.encode(value);
        ensure!(
            !value.contains(&b'\n'),
            "the value {} has a line feed; use --hex or --raw",
            shown(&value)
        );
        out.write_all(&value)?;
        out.write_all(b"\n")?;
        outcome = Outcome::Success;
    }
    Ok(outcome)
}

pub fn remove(key: &Key, value: Option<&OsStr>, out: &mut impl Write) -> Result<Outcome> {
    let Key { place, key, coding } = key;
    let key = coding.decode("key", key.as_encoded_bytes())?;
    let value = value.map(|value| coding.decode("value", value.as_encoded_bytes())).transpose()?;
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

pub fn dump(place: &Place, format: &WriteArgs, out: &mut impl Write) -> Result<Outcome> {
    let index = place.read()?;
    ensure!(
        index.keys() == Keys::Exact,
        "a hash-only index does not store its keys, so no dump would load back; use `backup`"
    );
    format.write(&index.snapshot(), out)?;
    Ok(Outcome::Success)
}
