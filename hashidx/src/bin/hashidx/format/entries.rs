//! Where a format's entries go to, and come from.

use std::io::{self, IsTerminal};

use anyhow::Result;
use hashidx::Snapshot;
use indicatif::ProgressBar;

use crate::output::items_bar;

const ENTRIES_PER_TICK: u64 = 4096;

/// Takes a key and a value.
pub type Sink<'a> = dyn FnMut(&[u8], &[u8]) -> Result<()> + 'a;

/// Hands `sink` every entry of `snapshot`, with a progress bar that says `doing`.
pub fn scan(snapshot: &Snapshot, doing: &'static str, sink: &mut Sink<'_>) -> Result<()> {
    // A bar would cut through the lines on a terminal.
    let bar = match io::stdout().is_terminal() {
        true => ProgressBar::hidden(),
        false => items_bar(doing, snapshot.len()?),
    };
    let (mut scan, mut count) = (snapshot.scan(), 0);
    while let Some((key, value)) = scan.try_next()? {
        sink(key, value)?;
        count += 1;
        if count % ENTRIES_PER_TICK == 0 {
            bar.set_position(count);
        }
    }
    Ok(())
}
