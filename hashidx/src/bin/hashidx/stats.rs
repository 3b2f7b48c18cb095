//! `stats`.

use std::io::Write;

use anyhow::Result;
use hashidx::{Keys, Stats};
use indicatif::HumanBytes;
use pagecache::PAGE_BYTES;

use crate::open::Place;
use crate::output::{Outcome, counted};
use crate::progress;

pub fn run(place: &Place, json: bool, out: &mut impl Write) -> Result<Outcome> {
    let index = place.read()?;
    let stats = progress::during("measuring", || index.stats())?;
    let keys = if index.keys() == Keys::Exact { "exact" } else { "hash-only" };
    if json {
        writeln!(out, "{:#}", as_json(&stats, keys))?;
    } else {
        as_rows(&stats, keys)
            .iter()
            .try_for_each(|(name, value)| writeln!(out, "{name:16}{value}"))?;
    }
    Ok(Outcome::Success)
}

pub fn file_bytes(stats: &Stats) -> u64 {
    stats.pages * PAGE_BYTES as u64
}

fn as_json(stats: &Stats, keys: &str) -> serde_json::Value {
    serde_json::json!({
        "entries": stats.entries,
        "keys": keys,
        "buckets": stats.buckets,
        "fill": stats.fill,
        "fill_target": stats.fill_target,
        "chain_lengths": stats.chain_lengths,
        "pages": stats.pages,
        "overflow_pages": stats.overflow_pages,
        "list_pages": stats.list_pages,
        "free_pages": stats.free_pages,
        "file_bytes": file_bytes(stats),
        "cache_hit_rate": stats.cache_hit_rate,
    })
}

fn as_rows(stats: &Stats, keys: &str) -> [(&'static str, String); 11] {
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
        ("free pages", stats.free_pages.to_string()),
        ("file size", HumanBytes(file_bytes(stats)).to_string()),
        ("cache hit rate", hit_rate.unwrap_or_else(|| "unknown".to_owned())),
    ]
}
