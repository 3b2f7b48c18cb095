//! Variable-length numbers and byte strings.

/// Why some bytes cannot be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Malformed(pub(super) &'static str);

pub(super) const NUMBER_BYTES_MAX: usize = 10;

const CUT_SHORT: Malformed = Malformed("an item is cut short");
const TOO_LARGE: Malformed = Malformed("a number is too large");

/// Where bytes are appended.
pub(super) trait Sink {
    fn put(&mut self, byte: u8);
    fn put_all(&mut self, bytes: &[u8]);
}

impl Sink for Vec<u8> {
    #[inline(always)]
    fn put(&mut self, byte: u8) {
        self.push(byte);
    }

    #[inline(always)]
    fn put_all(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// Appends `number`, seven bits to a byte, lowest first.
#[inline(always)]
pub(super) fn put_number(out: &mut impl Sink, mut number: u64) {
    while number >= 0x80 {
        out.put(number as u8 | 0x80);
        number >>= 7;
    }
    out.put(number as u8);
}

/// Appends `bytes` after their length.
pub(super) fn put_string(out: &mut impl Sink, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.put_all(bytes);
}

/// Bytes that are consumed from the front.
#[derive(Clone, Copy, Debug)]
pub(super) struct Input<'a>(pub(super) &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(CUT_SHORT)
    }

    #[inline]
    pub(super) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(CUT_SHORT)
    }

    #[inline(always)]
    pub(super) fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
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
    pub(super) fn string(&mut self) -> Result<&'a [u8], Malformed> {
        let count = self.number()?;
        self.bytes(count)
    }

    pub(super) fn text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.string()?).map_err(|_| Malformed("a name is not UTF-8"))
    }

    pub(super) fn fixed<T: zerocopy::FromBytes>(&mut self) -> Result<T, Malformed> {
        T::read_from_bytes(self.bytes(size_of::<T>())?).map_err(|_| CUT_SHORT)
    }
}
