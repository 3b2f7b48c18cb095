//! The codecs of any `serde` type.

mod some_nil;

use std::any::type_name;
use std::hash::Hash;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::codec::{Canonical, Codec, CodecError};

/// Decoding recurses, and this much fits the stack of any thread.
const DEPTH_MAX: usize = 256;

/// The [`Codec`] for values of any type that implements `Serialize` and `Deserialize`.
///
/// It stores MessagePack with the names of fields and variants. So a struct may reorder its fields,
/// drop some, and gain some that are an `Option` or have a `#[serde(default)]`, and its old rows still
/// read. Such a change alters the bytes, so keys take [`SerdeKey`] instead.
///
/// The index stores the name of `T` without its module, and no more of it. After renaming `T`, open
/// the index once with [`TypedIndex::retype`](crate::TypedIndex::retype).
///
/// ```
/// use hashidx::{Serde, TypedIndex};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct User {
///     name: String,
///     born: Option<u16>,
/// }
///
/// # let dir = tempfile::tempdir()?;
/// let users = TypedIndex::<u64, Serde<User>>::open(&dir)?;
/// users.put(42, &User { name: "Ada".into(), born: Some(1815) })?;
/// assert_eq!(users.get(42)?.unwrap().name, "Ada");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// A write reads its bytes back, and fails with [`Error::Encode`](crate::Error::Encode) rather than
/// store a value that would be lost. That is one that its own `Deserialize` refuses, one that is
/// nested 256 deep, or one with `Some(None)` or `Some(())`, which MessagePack cannot tell from `None`.
#[derive(Debug)]
pub struct Serde<T>(PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned + 'static> Codec for Serde<T> {
    type Input<'a> = &'a T;
    type Output = T;

    fn name() -> String {
        format!("Serde<{}>", name_of::<T>())
    }

    fn encode(value: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
        serialize_checked::<Self>(value)
    }

    fn decode(bytes: &[u8]) -> Result<T, CodecError> {
        // The deserializer counts the depth of enums only when it takes them for maps.
        if bytes.len() > DEPTH_MAX {
            deserialize::<IgnoredAny>(bytes)?;
        }
        deserialize(bytes)
    }
}

/// The [`Codec`] for keys of a `serde` type, and for values that calls such as `remove_value` look for.
///
/// It stores what [`Serde`] does, but `T` must keep its fields for good. An enum may gain variants.
/// Bytes that `T` would now write differently are an error, which opening the index reports.
///
/// Two keys are the same if they serialize alike, whatever `Eq` says: the paths `a` and `a/` are two
/// keys. The bound `Hash` rules out a `HashMap`, which serializes in a random order.
///
/// ```
/// use hashidx::{SerdeKey, TypedIndex};
///
/// #[derive(serde::Serialize, serde::Deserialize, PartialEq, Eq, Hash)]
/// enum Login {
///     Mail(String),
///     Phone(u64),
/// }
///
/// # let dir = tempfile::tempdir()?;
/// let ids = TypedIndex::<SerdeKey<Login>, u64>::open(&dir)?;
/// ids.put(&Login::Phone(5550100), 42)?;
/// assert_eq!(ids.get(&Login::Phone(5550100))?, Some(42));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct SerdeKey<T>(PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned + Hash + 'static> Codec for SerdeKey<T> {
    type Input<'a> = &'a T;
    type Output = T;

    fn name() -> String {
        format!("SerdeKey<{}>", name_of::<T>())
    }

    fn encode(key: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
        serialize_checked::<Self>(key)
    }

    fn decode(bytes: &[u8]) -> Result<T, CodecError> {
        let key = Serde::<T>::decode(bytes)?;
        if serialize(&key)? != bytes {
            return Err("its type now writes it differently, so no lookup would find it".into());
        }
        Ok(key)
    }
}

impl<T: Serialize + DeserializeOwned + Hash + 'static> Canonical for SerdeKey<T> {}

fn serialize_checked<C: Codec<Output: Serialize>>(
    value: &C::Output,
) -> Result<Vec<u8>, CodecError> {
    let bytes = serialize(value)?;
    some_nil::refuse(value, &bytes)?;
    C::decode(&bytes).map_err(|error| format!("it could not be read back: {error}"))?;
    Ok(bytes)
}

fn serialize(value: &impl Serialize) -> Result<Vec<u8>, CodecError> {
    let mut bytes = Vec::new();
    // Within a flattened field or a tagged enum, serde reads only the human-readable form of such
    // types as `IpAddr`.
    let serializer = rmp_serde::Serializer::new(&mut bytes);
    value.serialize(&mut serializer.with_struct_map().with_human_readable())?;
    Ok(bytes)
}

fn deserialize<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, CodecError> {
    let mut deserializer = rmp_serde::Deserializer::new(&mut bytes).with_human_readable();
    deserializer.set_max_depth(DEPTH_MAX);
    let value = T::deserialize(&mut deserializer)?;
    if bytes.is_empty() { Ok(value) } else { Err("bytes follow its end".into()) }
}

/// Gives `Vec<User>` for `alloc::vec::Vec<shop::User>`. Paths change when code moves, and compilers
/// do not promise how they write them.
fn name_of<T>() -> String {
    let paths = type_name::<T>().split_inclusive(['<', '(', '[', ' ']);
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}
