//! Page images without their zeros: runs of (zero words to skip, words that follow, those words).

use pagecache::{BODY_BYTES, Body};

use super::wire::{Input, Malformed, put_number};

const WORD_BYTES: usize = 8;
static_assertions::const_assert_eq!(BODY_BYTES % WORD_BYTES, 0);

/// Appends the runs of `page`.
pub fn pack(page: &Body, out: &mut Vec<u8>) {
    let is_zero = |word: &[u8; WORD_BYTES]| *word == [0; WORD_BYTES];
    let (mut words, _) = page.as_chunks::<WORD_BYTES>();
    while let Some(skipped) = words.iter().position(|word| !is_zero(word)) {
        words = &words[skipped..];
        let (run, rest) = words.split_at(words.iter().position(is_zero).unwrap_or(words.len()));
        put_number(out, skipped as u64);
        put_number(out, run.len() as u64);
        out.extend_from_slice(run.as_flattened());
        words = rest;
    }
}

/// Makes `page` what `runs` were packed from.
pub fn unpack(runs: &[u8], page: &mut Body) -> Result<(), Malformed> {
    page.fill(0);
    let (mut input, mut at) = (Input(runs), 0);
    while !input.0.is_empty() {
        at += usize::from(input.number::<u16>()?) * WORD_BYTES;
        let count = usize::from(input.number::<u16>()?) * WORD_BYTES;
        let place = page.get_mut(at..at + count).ok_or(Malformed("an image exceeds its page"))?;
        place.copy_from_slice(input.bytes(count)?);
        at += count;
    }
    Ok(())
}
