//! Variable-length numbers and byte strings.

use pagecache::Lsn;

use crate::store::error::StoreError;

/// Why some bytes cannot be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

impl Malformed {
    pub const ENDS_NOTHING: Self = Self("it ends a long change that has not begun");

    /// The error for a malformed record that ends at `end`.
    pub fn at(self, end: Lsn) -> StoreError {
        StoreError::BadRecord { end, reason: self.0 }
    }
}

pub const NUMBER_BYTES_MAX: usize = 10;

const CUT_SHORT: Malformed = Malformed("an item is cut short");
const TOO_LARGE: Malformed = Malformed("a number is too large");

/// Appends `number`, seven bits to a byte, lowest first.
#[inline(always)]
pub fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends `bytes` after their length.
pub fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Bytes that are consumed from the front.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(CUT_SHORT)
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(CUT_SHORT)
    }

    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        let mut number = 0;
        let mut shift = 0;
        while shift < u64::BITS {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(number).map_err(|_| TOO_LARGE);
            }
            shift += 7;
        }
        Err(TOO_LARGE)
    }

    #[inline]
    pub fn string(&mut self) -> Result<&'a [u8], Malformed> {
        let count = self.number()?;
        self.bytes(count)
    }

    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.string()?).map_err(|_| Malformed("a name is not UTF-8"))
    }

    pub fn fixed<T: zerocopy::FromBytes>(&mut self) -> Result<T, Malformed> {
        T::read_from_bytes(self.bytes(size_of::<T>())?).map_err(|_| CUT_SHORT)
    }
}
