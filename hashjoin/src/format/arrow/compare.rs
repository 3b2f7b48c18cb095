//! The full comparison of keys, where the word is only a hash.

use pagecache::memory::prefetch;

use super::key_column::{ByteValues, KeyColumn, KeyValues};
use crate::index::{AHEAD, Pairs};

/// Drops the pairs whose two rows differ in one column. `build` gives the column and row that a
/// value names. NULLs are among the pairs only if `nulls_equal`.
pub fn retain_equal<'a>(
    probe: &KeyColumn,
    build: impl Fn(u64) -> (&'a KeyColumn, usize),
    nulls_equal: bool,
    pairs: &mut Pairs,
) {
    let mut equal = match &probe.values {
        KeyValues::Words(words) => compare_words(words, &build, pairs),
        KeyValues::Bytes(strings) => compare_strings(strings, &build, pairs),
    };
    if nulls_equal {
        for ((equal, &own), &value) in equal.iter_mut().zip(&pairs.rows).zip(&pairs.values) {
            let (column, row) = build(value);
            let (ours, theirs) = (probe.is_null(own as usize), column.is_null(row));
            *equal = if ours || theirs { ours == theirs } else { *equal };
        }
    }
    if equal.contains(&false) {
        pairs.retain(|at, _, _| equal[at]);
    }
}

fn compare_words<'a>(
    probe: &[u64],
    build: impl Fn(u64) -> (&'a KeyColumn, usize),
    pairs: &Pairs,
) -> Vec<bool> {
    let word = |&value: &u64| match build(value) {
        (KeyColumn { values: KeyValues::Words(words), .. }, row) => &words[row],
        _ => unreachable!("keys of one class have one form"),
    };
    let words: Vec<_> = pairs.values.iter().map(word).collect();
    words.iter().take(AHEAD).for_each(|&word| prefetch(word));
    let is_equal = |(at, &row): (usize, &u32)| {
        if let Some(&later) = words.get(at + AHEAD) {
            prefetch(later);
        }
        *words[at] == probe[row as usize]
    };
    pairs.rows.iter().enumerate().map(is_equal).collect()
}

/// A string takes two cache misses in a row, so each has a pass over a block of pairs.
fn compare_strings<'a>(
    probe: &ByteValues,
    build: impl Fn(u64) -> (&'a KeyColumn, usize),
    pairs: &Pairs,
) -> Vec<bool> {
    let place = |&value: &u64| match build(value) {
        (KeyColumn { values: KeyValues::Bytes(strings), .. }, row) => {
            strings.prefetch(row);
            (strings, row)
        }
        _ => unreachable!("keys of one class have one form"),
    };
    let string = |&(strings, row): &(&'a ByteValues, usize)| {
        let string = strings.get(row);
        prefetch(string.as_ptr());
        prefetch(string.as_ptr_range().end.wrapping_sub(1));
        string
    };
    let (mut places, mut strings) = (Vec::with_capacity(AHEAD), Vec::with_capacity(AHEAD));
    let mut equal = Vec::with_capacity(pairs.len());
    for (rows, values) in pairs.rows.chunks(AHEAD).zip(pairs.values.chunks(AHEAD)) {
        places.clear();
        places.extend(values.iter().map(place));
        strings.clear();
        strings.extend(places.iter().map(string));
        equal.extend(rows.iter().zip(&strings).map(|(&row, &it)| probe.get(row as usize) == it));
    }
    equal
}
