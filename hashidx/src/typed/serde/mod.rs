//! The codec of any `serde` type.

mod some_nil;

use std::hash::Hash;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::codec::{Canonical, Codec, CodecError};

/// Decoding recurses, and this much fits the stack of any thread.
const DEPTH_MAX: usize = 256;

/// The [`Codec`] of any type that implements `Serialize` and `Deserialize`.
///
/// It stores MessagePack with the names of fields and variants. So a struct may reorder its fields,
/// drop some, and gain some that are an `Option` or have a `#[serde(default)]`, and its old rows still
/// read. That is for values: a change to the type of a key changes its bytes, and lookups miss.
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
        format!("Serde<{}>", without_paths(std::any::type_name::<T>()))
    }

    fn encode(value: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
        let mut bytes = Vec::new();
        // Within a flattened field or a tagged enum, serde reads only the human-readable form of
        // such types as `IpAddr`.
        let serializer = rmp_serde::Serializer::new(&mut bytes);
        value.serialize(&mut serializer.with_struct_map().with_human_readable())?;
        some_nil::refuse(value, &bytes)?;
        Self::decode(&bytes).map_err(|error| format!("it could not be read back: {error}"))?;
        Ok(bytes)
    }

    fn decode(bytes: &[u8]) -> Result<T, CodecError> {
        // The deserializer counts the depth of enums only when it takes them for maps.
        if bytes.len() > DEPTH_MAX {
            deserialize::<IgnoredAny>(bytes)?;
        }
        deserialize(bytes)
    }
}

impl<T: Serialize + DeserializeOwned + Eq + Hash + 'static> Canonical for Serde<T> {}

fn deserialize<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, CodecError> {
    let mut deserializer = rmp_serde::Deserializer::new(&mut bytes).with_human_readable();
    deserializer.set_max_depth(DEPTH_MAX);
    let value = T::deserialize(&mut deserializer)?;
    if bytes.is_empty() { Ok(value) } else { Err("bytes follow its end".into()) }
}

/// Gives `Vec<User>` for `alloc::vec::Vec<shop::User>`. Paths change when code moves, and compilers
/// do not promise how they write them.
fn without_paths(type_name: &str) -> String {
    let paths = type_name.split_inclusive(['<', '(', '[', ' ']);
    paths.filter_map(|path| path.rsplit("::").next()).collect()
}
