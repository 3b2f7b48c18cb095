//! `salvage`.

use std::cmp::Ordering;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use hashidx::SalvagedIndex;

use crate::open::explain;
use crate::output::{Outcome, counted, entry_count};
use crate::progress;

pub const ADVICE: &str = "`hashidx salvage DIR DEST` copies what is still readable";
const PAGES_SHOWN_MAX: usize = 20;

pub fn run(dir: &Path, dest: &Path, out: &mut impl Write) -> Result<Outcome> {
    let report = progress::during("salvaging", || hashidx::salvage(dir, dest)).map_err(explain)?;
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
        writeln!(
            out,
            "copied {} of {:?} to {}",
            entry_count(index.copied),
            index.name,
            dest.display()
        )?;
        let findings = findings(index, report.log_damage.is_none());
        findings.iter().try_for_each(|finding| writeln!(out, "  {finding}"))?;
    }
    if report.indexes.is_empty() {
        writeln!(out, "no index was readable")?;
        return Ok(Outcome::Negative);
    }
    Ok(Outcome::Success)
}

fn findings(index: &SalvagedIndex, is_log_whole: bool) -> Vec<String> {
    let when = if is_log_whole { "" } else { ", as of the end of the readable log" };
    let loss = match index.expected.map(|expected| (expected.cmp(&index.copied), expected)) {
        Some((Ordering::Equal, _)) => format!("lost: no entries{when}"),
        Some((Ordering::Greater, all)) => {
            format!("lost: {} of {all}{when}", entry_count(all - index.copied))
        }
        Some((Ordering::Less, all)) => format!("lost: unknown, as the index counted only {all}"),
        None => "lost: unknown, as the index's own count is gone".to_owned(),
    };
    let mut findings = vec![loss];
    let damaged = &index.damaged_pages;
    if !damaged.is_empty() {
        let shown: Vec<_> = damaged.iter().take(PAGES_SHOWN_MAX).map(ToString::to_string).collect();
        let more = if damaged.len() > shown.len() { ", ..." } else { "" };
        let count = counted(damaged.len() as u64, "damaged page", "damaged pages");
        findings.push(format!("{count}: {}{more}", shown.join(", ")));
    }
    if index.keyless_values > 0 {
        let values = counted(index.keyless_values, "value", "values");
        findings.push(format!("{values} left behind, for want of a readable key"));
    }
    if index.has_lost_options {
        findings
            .push("the metapage is gone, so the copy has exact keys and the default fill".into());
    }
    if index.is_mixed {
        findings
            .push("the pages are from different moments: older entries may be missing too".into());
    }
    findings
}
