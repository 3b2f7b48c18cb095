//! `load`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use hashidx::{Error, OnExisting};

use crate::format::{LineNumber, ReadArgs, Text};
use crate::input::Input;
use crate::open::Place;
use crate::output::{Outcome, describe, entry_count, with_spinner};

const LOAD_MEMORY_BYTES: usize = 128 << 20;

/// What to do with a key that has a value.
#[derive(Clone, Copy, Debug, clap::Args)]
#[group(multiple = false)]
pub struct Existing {
    /// Leave each key of the input only its last value there
    #[arg(long)]
    replace: bool,
    /// Stop at a key that has a value, in the index or elsewhere in the input
    #[arg(long)]
    unique: bool,
}

pub fn run(
    place: &Place,
    file: Option<&Path>,
    (format, existing): (ReadArgs, Existing),
    out: &mut impl Write,
) -> Result<Outcome> {
    // First, so that a mistyped FILE, option or column creates no DIR.
    let input = Input::open(file, "load DIR FILE")?;
    let name = input.name.clone();
    let refusal = |error: anyhow::Error| {
        let joint = if error.is::<LineNumber>() { "," } else { ":" };
        anyhow!("{name}{joint} {} (nothing was stored)", describe(&error))
    };
    let text =
        Text::decode(input.with_progress()).with_context(|| format!("cannot read {name}"))?;
    let reader = format.reader(file, text.head()).map_err(refusal)?;

    let index = place.create()?;
    let mut load = index.bulk_load(LOAD_MEMORY_BYTES).on_existing(match existing {
        Existing { replace: true, .. } => OnExisting::Replace,
        Existing { unique: true, .. } => OnExisting::Refuse,
        _ => OnExisting::Add,
    });
    reader.read(text, &mut |key, value| Ok(load.push(key, value)?)).map_err(refusal)?;
    let stored = match with_spinner("storing", || load.finish()) {
        Err(error @ Error::KeyExists { .. }) => {
            return Err(refusal(anyhow!("{error}, in the index or earlier in the input")));
        }
        stored => entry_count(stored.context("the load failed")?.inserted()),
    };
    with_spinner("closing", || index.close())
        .context("the entries are stored, but closing failed")?;
    writeln!(out, "stored {stored}")?;
    Ok(Outcome::Success)
}
