//! `stats`, `check`, `vacuum`, `rename` and `backup`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use hashidx::{Keys, Stats, TypeNames};
use indicatif::HumanBytes;
use pagecache::PAGE_BYTES;

use crate::open::{Place, explain};
use crate::output::{Outcome, complain, counted, describe, entry_count, is_damage, with_spinner};
use crate::salvage;

pub fn stats(place: &Place, json: bool, out: &mut impl Write) -> Result<Outcome> {
    let index = place.read()?;
    let stats = with_spinner("measuring", || index.stats())?;
    let keys = if index.keys() == Keys::Exact { "exact" } else { "hash-only" };
    let types = index.types()?;
    if json {
        writeln!(out, "{:#}", as_json(&stats, keys, types))?;
    } else {
        let types = types.map(|types| ("types", types.to_string()));
        let mut rows = as_rows(&stats, keys).into_iter().chain(types);
        rows.try_for_each(|(name, value)| writeln!(out, "{name:16}{value}"))?;
    }
    Ok(Outcome::Success)
}

fn file_bytes(stats: &Stats) -> u64 {
    stats.pages * PAGE_BYTES as u64
}

fn as_json(stats: &Stats, keys: &str, types: Option<TypeNames>) -> serde_json::Value {
    serde_json::json!({
        "entries": stats.entries,
        "keys": keys,
        "key_type": types.as_ref().map(|types| &types.key),
        "value_type": types.as_ref().map(|types| &types.value),
        "buckets": stats.buckets,
        "fill": stats.fill,
        "fill_target": stats.fill_target,
        "chain_lengths": stats.chain_lengths,
        "pages": stats.pages,
        "overflow_pages": stats.overflow_pages,
        "list_pages": stats.list_pages,
        "value_pages": stats.value_pages,
        "dead_bytes": stats.dead_bytes,
        "free_pages": stats.free_pages,
        "file_bytes": file_bytes(stats),
        "cache_hit_rate": stats.cache_hit_rate,
    })
}

fn as_rows(stats: &Stats, keys: &str) -> [(&'static str, String); 13] {
    let chains = (1..).zip(&stats.chain_lengths).filter(|&(_, &buckets)| buckets > 0);
    let chains: Vec<_> = chains
        .map(|(pages, buckets)| format!("{buckets} of {}", counted(pages, "page", "pages")))
        .collect();
    let hit_rate = stats.cache_hit_rate.map(|rate| format!("{:.0}%", rate * 100.0));
    [
        ("entries", stats.entries.to_string()),
        ("keys", keys.to_owned()),
        ("buckets", stats.buckets.to_string()),
        ("fill", format!("{:.0}% (target {:.0}%)", stats.fill * 100.0, stats.fill_target * 100.0)),
        ("chains", chains.join(", ")),
        ("pages", stats.pages.to_string()),
        ("overflow pages", stats.overflow_pages.to_string()),
        ("list pages", stats.list_pages.to_string()),
        ("value pages", stats.value_pages.to_string()),
        ("dead bytes", HumanBytes(stats.dead_bytes).to_string()),
        ("free pages", stats.free_pages.to_string()),
        ("file size", HumanBytes(file_bytes(stats)).to_string()),
        ("cache hit rate", hit_rate.unwrap_or_else(|| "unknown".to_owned())),
    ]
}

pub fn check(place: &Place, out: &mut impl Write) -> Result<Outcome> {
    let report = place.read().and_then(|index| Ok(with_spinner("checking", || index.check())?));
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
    let (before, after) = with_spinner("vacuuming", || {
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

pub fn rename(place: &Place, name: &str) -> Result<Outcome> {
    let index = place.write()?;
    index.rename(name)?;
    index.close()?;
    Ok(Outcome::Success)
}

pub fn backup(place: &Place, dest: &Path, out: &mut impl Write) -> Result<Outcome> {
    let index = place.read()?;
    with_spinner("copying", || index.store().backup(dest)).map_err(explain)?;
    writeln!(out, "copied {} to {}", entry_count(index.len()?), dest.display())?;
    Ok(Outcome::Success)
}
