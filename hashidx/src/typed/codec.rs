//! How a Rust type becomes bytes.

/// Why a [`Codec`] refused a value or its bytes.
pub type CodecError = Box<dyn std::error::Error + Send + Sync>;

/// How the keys or the values of a [`TypedIndex`](crate::TypedIndex) become bytes, and back.
///
/// | Codec | Calls take | Bytes |
/// |---|---|---|
/// | `u8` to `u128`, `i8` to `i128`, `f32`, `f64` | The number | Little-endian |
/// | `bool` | It | 0 or 1 |
/// | `()` | It | None. As the value, it makes the index a set |
/// | `String` | `&str` | UTF-8 |
/// | `Vec<u8>` | `&[u8]` | As they are |
/// | `[u8; N]` | `&[u8; N]` | As they are |
/// | Tuples of 2 to 8 codecs | A tuple of what those take | One after the other. A member without a fixed size has its length in front, as a `u32`, unless it is the last |
/// | `Serde<T>`, with the feature `serde` | `&T` | MessagePack. For values |
/// | `SerdeKey<T>`, likewise | `&T` | The same, for keys |
///
/// `usize` is missing because its size depends on the machine. Here is a codec of your own:
///
/// ```
/// use std::net::Ipv4Addr;
/// use hashidx::{Canonical, Codec, CodecError, TypedIndex};
///
/// struct Address;
///
/// impl Codec for Address {
///     type Input<'a> = Ipv4Addr;
///     type Output = Ipv4Addr;
///
///     fn name() -> String {
///         "Address".into()
///     }
///
///     fn encode(address: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
///         Ok(address.octets())
///     }
///
///     fn decode(bytes: &[u8]) -> Result<Ipv4Addr, CodecError> {
///         Ok(<[u8; 4]>::try_from(bytes)?.into())
///     }
/// }
///
/// impl Canonical for Address {}
///
/// # let dir = tempfile::tempdir()?;
/// let hosts = TypedIndex::<Address, String>::open(&dir)?;
/// hosts.put(Ipv4Addr::LOCALHOST, "home")?;
/// # Ok::<(), CodecError>(())
/// ```
#[diagnostic::on_unimplemented(
    note = "for a serde type, write `Serde<{Self}>` as the value or `SerdeKey<{Self}>` as the key"
)]
pub trait Codec: 'static {
    /// What calls take.
    type Input<'a>;
    /// What reads give.
    type Output;

    /// The size of the bytes, if it is always the same. A tuple then stores no length for them.
    const FIXED_BYTES: Option<usize> = None;

    /// The name that the index stores, and compares when it is opened: 1 to 1,000 bytes. Change
    /// it whenever the bytes or `FIXED_BYTES` change, so that older entries are not misread.
    fn name() -> String;

    /// The bytes of `input`. Write the argument's type as it stands here.
    fn encode(input: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError>;

    /// The inverse of [`Codec::encode`]. It may be given any bytes.
    fn decode(bytes: &[u8]) -> Result<Self::Output, CodecError>;
}

/// A [`Codec`] that gives an input the same bytes every time, also in later versions of the program.
/// Keys need this, and so do the calls that look for a value, because the index compares only bytes.
///
/// Floats lack it, as `0.0` and `-0.0` would be two keys. `Serde<T>` lacks it, as `T` may gain fields.
#[diagnostic::on_unimplemented(
    note = "keys, and values that are looked for, cannot be floats or `Serde<T>`; use `SerdeKey<T>`"
)]
pub trait Canonical: Codec {}
