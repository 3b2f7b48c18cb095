//! `check`, `vacuum` and `backup`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use indicatif::HumanBytes;

use crate::open::{Place, explain};
use crate::output::{Outcome, complain, counted, describe, entry_count, is_damage};
use crate::stats::file_bytes;
use crate::{progress, salvage};

pub fn check(place: &Place, out: &mut impl Write) -> Result<Outcome> {
    let report = place.read().and_then(|index| Ok(progress::during("checking", || index.check())?));
    let problems: Vec<_> = match report {
        Ok(report) if report.problems.is_empty() => {
            writeln!(out, "ok: {}", entry_count(report.entries))?;
            return Ok(Outcome::Success);
        }
        Ok(report) => report.problems.iter().map(ToString::to_string).collect(),
        // An index that is too damaged to open has failed the check.
        Err(error) if is_damage(&error) => vec![describe(&error)],
        Err(error) => return Err(error),
    };
    // The exit status says that it failed, whether or not anybody reads why.
    _ = writeln!(out, "{}", problems.join("\n")).and_then(|()| out.flush());
    let found = counted(problems.len() as u64, "problem", "problems");
    complain(format_args!("the check found {found}; {}", salvage::ADVICE));
    Ok(Outcome::Negative)
}

pub fn vacuum(place: &Place, compact: bool, out: &mut impl Write) -> Result<Outcome> {
    let index = place.write()?;
    let (before, after) = progress::during("vacuuming", || {
        let before = index.stats()?;
        if compact { index.compact() } else { index.vacuum() }?;
        let after = index.stats()?;
        index.close().map(|()| (before, after))
    })?;
    let [old, new] = [&before, &after].map(|stats| HumanBytes(file_bytes(stats)));
    writeln!(out, "free pages: {} (was {})", after.free_pages, before.free_pages)?;
    writeln!(out, "file size: {new} (was {old})")?;
    Ok(Outcome::Success)
}

pub fn backup(place: &Place, dest: &Path, out: &mut impl Write) -> Result<Outcome> {
    let index = place.read()?;
    progress::during("copying", || index.store().backup(dest)).map_err(explain)?;
    writeln!(out, "copied {} to {}", entry_count(index.len()?), dest.display())?;
    Ok(Outcome::Success)
}
