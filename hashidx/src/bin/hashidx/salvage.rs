//! `salvage`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use hashidx::SalvagedIndex;

use crate::open::explain;
use crate::output::{Outcome, counted, entry_count, with_spinner};

pub const ADVICE: &str = "`hashidx salvage DIR DEST` copies what is still readable";
const PAGES_SHOWN_MAX: usize = 20;

pub fn run(dir: &Path, dest: &Path, out: &mut impl Write) -> Result<Outcome> {
    let report = with_spinner("salvaging", || hashidx::salvage(dir, dest)).map_err(explain)?;
    if let Some(damage) = &report.log_damage {
        if report.has_lost_control {
            writeln!(out, "none of the log was replayed: that needs an intact control file")?;
        } else {
            writeln!(out, "the log could not be replayed in full: {damage}")?;
        }
        if report.lost_log_bytes > 0 {
            writeln!(out, "  lost: {} bytes of log", report.lost_log_bytes)?;
        }
        writeln!(out, "  unless the index was closed cleanly, its latest changes are missing")?;
    }
    if report.has_lost_versions {
        writeln!(out, "the pages' versions were lost, so outdated pages were copied as they are")?;
    }
    for index in &report.indexes {
        let copied = entry_count(index.copied);
        writeln!(out, "copied {copied} of {:?} to {}", index.name, dest.display())?;
        list_losses(index, report.log_damage.is_none(), out)?;
    }
    if report.indexes.is_empty() {
        writeln!(out, "no index was readable")?;
        return Ok(Outcome::Negative);
    }
    Ok(Outcome::Success)
}

fn list_losses(index: &SalvagedIndex, is_log_whole: bool, out: &mut impl Write) -> Result<()> {
    let when = if is_log_whole { "" } else { ", as of the end of the readable log" };
    let lost = match index.expected {
        Some(all) if all == index.copied => format!("no entries{when}"),
        Some(all) if all < index.copied => format!("unknown, as the index counted only {all}"),
        Some(all) => format!("{} of {all}{when}", entry_count(all - index.copied)),
        None => "unknown, as the index's own count is gone".to_owned(),
    };
    writeln!(out, "  lost: {lost}")?;
    let damaged = &index.damaged_pages;
    if !damaged.is_empty() {
        let shown: Vec<_> = damaged.iter().take(PAGES_SHOWN_MAX).map(ToString::to_string).collect();
        let more = if damaged.len() > shown.len() { ", ..." } else { "" };
        let count = counted(damaged.len() as u64, "damaged page", "damaged pages");
        writeln!(out, "  {count}: {}{more}", shown.join(", "))?;
    }
    if index.keyless_values > 0 {
        let values = counted(index.keyless_values, "value", "values");
        writeln!(out, "  {values} left behind, for want of a readable key")?;
    }
    if index.unreadable_values > 0 {
        let values = counted(index.unreadable_values, "value", "values");
        writeln!(out, "  {values} left behind, with a page that could not be read")?;
    }
    if index.has_lost_options {
        writeln!(out, "  the metapage is gone, so the copy has exact keys and the default fill")?;
    }
    if index.is_mixed {
        writeln!(out, "  the pages are from different moments: older entries may be missing too")?;
    }
    Ok(())
}
