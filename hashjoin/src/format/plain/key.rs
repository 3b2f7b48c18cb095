//! The types that plain rows can be keyed by.

/// A type of key: an integer of any width, `[u8]` or `str`. It cannot be implemented outside this
/// crate; for a key of several parts, join their bytes.
pub trait Key: sealed::Key {}

/// An integer key of up to 64 bits, which the table holds as it is.
pub trait Integer: Key + sealed::Integer {}

pub(super) mod sealed {
    pub trait Key: 'static {
        const IS_WORD: bool = false;

        /// Where `IS_WORD`: a word that, read as an `i64`, sorts as the key does.
        fn word(&self) -> u64 {
            0
        }

        /// Where not `IS_WORD`.
        fn bytes(&self) -> &[u8] {
            &[]
        }
    }

    pub trait Integer: Sized {
        fn from_word(word: u64) -> Self;
    }
}

macro_rules! words {
    ($bias:expr => $($integer:ty),*) => {$(
        impl Key for $integer {}
        impl Integer for $integer {}

        impl sealed::Key for $integer {
            const IS_WORD: bool = true;

            #[inline]
            fn word(&self) -> u64 {
                *self as u64 ^ $bias
            }
        }

        impl sealed::Integer for $integer {
            fn from_word(word: u64) -> Self {
                (word ^ $bias) as Self
            }
        }
    )*};
}
words!(0 => i8, i16, i32, i64, isize);
words!(1 << 63 => u8, u16, u32, u64, usize);

macro_rules! bytes {
    ($($key:ty),*) => {$(
        impl Key for $key {}

        impl sealed::Key for $key {
            #[inline]
            fn bytes(&self) -> &[u8] {
                zerocopy::IntoBytes::as_bytes(self)
            }
        }
    )*};
}
bytes!([u8], str, i128, u128);
