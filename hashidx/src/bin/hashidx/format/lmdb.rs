//! What a dump must be for `mdb_load` to keep all of it. That program stops part way at an entry
//! that is too long or a map that is full, and drops some entries with no message.

use std::collections::HashSet;

use anyhow::{Result, anyhow, ensure};
use hashidx::Snapshot;

use super::entries::scan;
use crate::output::shown;

/// LMDB's limit of a key, which with `dupsort` is that of a value too.
const KEY_BYTES_MAX: usize = 511;
/// The map is only address space, so it allows for pages that are mostly empty.
const MAP_BYTES_PER_BYTE: u64 = 8;
const MAP_BYTES_PER_ENTRY: u64 = 256;
const MAP_BYTES_MIN: u64 = 64 << 20;
const CURE: &str = "the other formats hold any entry";

/// The keywords of the header, or an error if LMDB cannot hold the entries.
pub fn keywords(snapshot: &Snapshot) -> Result<String> {
    let (mut map_bytes, mut has_duplicates, mut with_long_value) = (MAP_BYTES_MIN, false, None);
    scan(snapshot, "checking", &mut |key, value| {
        ensure!(
            (1..=KEY_BYTES_MAX).contains(&key.len()),
            "LMDB takes keys of 1 to {KEY_BYTES_MAX} bytes, and {} has {}; {CURE}",
            shown(key),
            key.len()
        );
        map_bytes += (key.len() + value.len()) as u64 * MAP_BYTES_PER_BYTE + MAP_BYTES_PER_ENTRY;
        if value.len() > KEY_BYTES_MAX {
            with_long_value.get_or_insert_with(|| key.to_vec());
        }
        if snapshot.count(key)? > 1 {
            has_duplicates = true;
            // Once for each key.
            if snapshot.values(key)?.try_next()? == Some(value) {
                check_duplicates(snapshot, key)?;
            }
        }
        Ok(())
    })?;
    if let Some(key) = with_long_value.filter(|_| has_duplicates) {
        return Err(too_long_for_dupsort(&key));
    }
    let dupsort = if has_duplicates { "dupsort=1\n" } else { "" };
    Ok(format!("type=btree\nmapsize={}\n{dupsort}", map_bytes.next_multiple_of(1 << 20)))
}

fn check_duplicates(snapshot: &Snapshot, key: &[u8]) -> Result<()> {
    let (mut values, mut seen) = (snapshot.values(key)?, HashSet::new());
    while let Some(value) = values.try_next()? {
        ensure!(value.len() <= KEY_BYTES_MAX, too_long_for_dupsort(key));
        ensure!(
            !value.is_empty(),
            "LMDB would drop the empty value among those of the key {}; {CURE}",
            shown(key)
        );
        ensure!(
            seen.insert(value.to_vec()),
            "the key {} has the value {} twice, and LMDB would keep one; {CURE}",
            shown(key),
            shown(value)
        );
    }
    Ok(())
}

fn too_long_for_dupsort(key: &[u8]) -> anyhow::Error {
    anyhow!(
        "where any key has several values, LMDB takes values of up to {KEY_BYTES_MAX} bytes, and \
         the key {} has a longer one; {CURE}",
        shown(key)
    )
}
