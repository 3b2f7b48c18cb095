//! Applies codecs to the arguments and answers of the byte-level calls.

use super::codec::Codec;
use crate::error::{Error, Result};
use crate::read::{Scan, Values};

#[inline]
pub(super) fn encode<C: Codec>(input: C::Input<'_>) -> Result<impl AsRef<[u8]>> {
    C::encode(input).map_err(|reason| Error::Encode { codec: C::name(), reason })
}

#[inline]
pub(super) fn decode<C: Codec>(bytes: &[u8]) -> Result<C::Output> {
    C::decode(bytes).map_err(|reason| Error::Decode { codec: C::name(), key: None, reason })
}

/// For `map_err`: names the entry, for a caller who did not ask for it by its key.
pub(super) fn in_entry(key: &[u8]) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Decode { codec, reason, .. } => {
            Error::Decode { codec, key: Some(key.into()), reason }
        }
        error => error,
    }
}

pub(super) fn decode_entry<K: Codec, V: Codec>(
    key: &[u8],
    value: &[u8],
) -> Result<(K::Output, V::Output)> {
    Ok((decode::<K>(key).map_err(in_entry(key))?, decode::<V>(value).map_err(in_entry(key))?))
}

pub(super) fn decode_values<V: Codec>(
    mut values: Values,
) -> impl Iterator<Item = Result<V::Output>> + Send {
    std::iter::from_fn(move || Some(values.try_next().transpose()?.and_then(decode::<V>)))
}

pub(super) fn decode_scan<K: Codec, V: Codec>(
    mut scan: Scan,
) -> impl Iterator<Item = Result<(K::Output, V::Output)>> + Send {
    std::iter::from_fn(move || {
        Some(scan.try_next().transpose()?.and_then(|(key, value)| decode_entry::<K, V>(key, value)))
    })
}

/// `raw` is the `get_many` of a byte-level handle.
pub(super) fn get_many<'k, K: Codec, V: Codec>(
    keys: impl IntoIterator<Item = K::Input<'k>>,
    raw: impl FnOnce(&[&[u8]], &mut dyn FnMut(usize, &[u8])) -> Result<()>,
) -> Result<Vec<Option<V::Output>>> {
    let keys = keys.into_iter().map(encode::<K>).collect::<Result<Vec<_>>>()?;
    let keys: Vec<_> = keys.iter().map(AsRef::as_ref).collect();
    let mut values: Vec<_> = keys.iter().map(|_| None).collect();
    raw(&keys, &mut |at, value| values[at] = Some(decode::<V>(value)))?;
    values.into_iter().map(Option::transpose).collect()
}
