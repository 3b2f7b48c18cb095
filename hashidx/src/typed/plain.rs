//! The codecs of numbers, strings and byte arrays.

use super::codec::{Canonical, Codec, CodecError};

macro_rules! numbers {
    ($($number:ident)+) => {$(
        impl Codec for $number {
            type Input<'a> = Self;
            type Output = Self;

            const FIXED_BYTES: Option<usize> = Some(size_of::<Self>());

            fn name() -> String {
                stringify!($number).into()
            }

            #[inline]
            fn encode(number: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
                Ok(number.to_le_bytes())
            }

            #[inline]
            fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
                exactly(bytes).map(Self::from_le_bytes)
            }
        }
    )+};
}

macro_rules! canonical {
    ($($codec:ty),+) => { $(impl Canonical for $codec {})+ };
}

numbers!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 f32 f64);
canonical!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, bool, (), String, Vec<u8>);

impl Codec for bool {
    type Input<'a> = Self;
    type Output = Self;

    const FIXED_BYTES: Option<usize> = Some(1);

    fn name() -> String {
        "bool".into()
    }

    fn encode(flag: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
        Ok([u8::from(flag)])
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        Ok(exactly(bytes)
            .map(u8::from_le_bytes)?
            .try_into()
            .map_err(|_| "it is neither 0 nor 1")?)
    }
}

impl Codec for () {
    type Input<'a> = Self;
    type Output = Self;

    const FIXED_BYTES: Option<usize> = Some(0);

    fn name() -> String {
        "()".into()
    }

    fn encode((): Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
        Ok([])
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        exactly(bytes).map(|[]| ())
    }
}

impl Codec for String {
    type Input<'a> = &'a str;
    type Output = Self;

    fn name() -> String {
        "String".into()
    }

    #[inline]
    fn encode(text: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
        Ok(text)
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        Ok(str::from_utf8(bytes)?.to_owned())
    }
}

impl Codec for Vec<u8> {
    type Input<'a> = &'a [u8];
    type Output = Self;

    fn name() -> String {
        "Vec<u8>".into()
    }

    #[inline]
    fn encode(bytes: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
        Ok(bytes)
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        Ok(bytes.to_vec())
    }
}

impl<const N: usize> Codec for [u8; N] {
    type Input<'a> = &'a Self;
    type Output = Self;

    const FIXED_BYTES: Option<usize> = Some(N);

    fn name() -> String {
        format!("[u8; {N}]")
    }

    fn encode(bytes: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
        Ok(bytes)
    }

    fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        exactly(bytes)
    }
}

impl<const N: usize> Canonical for [u8; N] {}

#[inline]
fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N], CodecError> {
    bytes.try_into().map_err(|_| format!("it has {} bytes, not {N}", bytes.len()).into())
}
