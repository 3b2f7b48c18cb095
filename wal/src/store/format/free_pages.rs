//! A file's free pages, as a checkpoint saves them.

use pagecache::PageNo;
use zerocopy::little_endian::U64;

use super::wire::{Input, Malformed, NUMBER_BYTES_MAX, put_number};

/// The words of a bitmap that are not zero, ascending, each with its number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FreePages(Vec<(u32, u64)>);

impl FreePages {
    /// The most bytes that those of a file of `pages` pages take. It rises in steps, so that few
    /// growths need more room in the control file.
    pub fn bytes_max(pages: u32) -> usize {
        let words = pages.div_ceil(u64::BITS) as usize;
        let words = words.next_power_of_two().min(words.next_multiple_of(1024));
        // A gap takes a second byte only where it spares many words.
        NUMBER_BYTES_MAX + words * (1 + size_of::<u64>())
    }

    pub fn words(&self) -> impl Iterator<Item = (u32, u64)> {
        self.0.iter().copied()
    }

    /// The bits of the word numbered `at`.
    pub fn word(&self, at: u32) -> u64 {
        self.0.binary_search_by_key(&at, |word| word.0).map_or(0, |place| self.0[place].1)
    }

    pub fn contains(&self, page: PageNo) -> bool {
        self.word(page.get() / u64::BITS) >> (page.get() % u64::BITS) & 1 == 1
    }

    pub fn count(&self) -> u32 {
        self.words().map(|(_, bits)| bits.count_ones()).sum()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_number(out, self.0.len() as u64);
        let mut next = 0;
        for &(at, bits) in &self.0 {
            put_number(out, (at - next).into());
            out.extend_from_slice(&bits.to_le_bytes());
            next = at + 1;
        }
    }

    /// Those of a file of `pages` pages.
    pub fn decode(input: &mut Input<'_>, pages: u32) -> Result<Self, Malformed> {
        let mut next = 0;
        let words = (0..input.number::<u32>()?).map(|_| {
            let (at, bits) = (next + u64::from(input.number::<u32>()?), input.fixed::<U64>()?);
            next = at + 1;
            let end = next * u64::from(u64::BITS) - u64::from(bits.get().leading_zeros());
            let word = (end <= pages.into()).then_some((at as u32, bits.get()));
            word.ok_or(Malformed("a free page is past the end of its file"))
        });
        words.collect()
    }
}

impl FromIterator<(u32, u64)> for FreePages {
    fn from_iter<I: IntoIterator<Item = (u32, u64)>>(words: I) -> Self {
        Self(words.into_iter().filter(|&(_, bits)| bits != 0).collect())
    }
}
