//! The names of a typed index's key and value types, which follow the fields of its metapage.

use std::fmt;

use pagecache::{BODY_BYTES, Body};
use static_assertions::const_assert;

use super::meta::Meta;
use super::page::Malformed;

/// The types that an index was made with, from [`HashIndex::types`](crate::HashIndex::types).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TypeNames {
    /// The [name](crate::Codec::name) of the keys' codec.
    pub key: String,
    /// The name of the values' codec.
    pub value: String,
}

const_assert!(size_of::<Meta>() <= TypeNames::OFFSET);
const_assert!(TypeNames::OFFSET + 2 * (2 + TypeNames::NAME_BYTES_MAX) <= BODY_BYTES);

impl TypeNames {
    pub(crate) const OFFSET: usize = 64;
    const NAME_BYTES_MAX: usize = 1000;

    /// `None` if a name is empty or too long to store.
    pub(crate) fn new(key: String, value: String) -> Option<Self> {
        let fits = |name: &str| (1..=Self::NAME_BYTES_MAX).contains(&name.len());
        (fits(&key) && fits(&value)).then_some(Self { key, value })
    }

    /// `None` if the index has no types.
    pub(crate) fn of(metapage: &Body) -> Result<Option<Self>, Malformed> {
        let mut rest = &metapage[Self::OFFSET..];
        let names = take_name(&mut rest).zip(take_name(&mut rest));
        if names == Some(("", "")) {
            return Ok(None);
        }
        let names = names.and_then(|(key, value)| Self::new(key.into(), value.into()));
        names.map(Some).ok_or(Malformed("the metapage holds impossible names of types"))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let length = |name: &str| (name.len() as u16).to_le_bytes();
        let Self { key, value } = self;
        [&length(key), key.as_bytes(), &length(value), value.as_bytes()].concat()
    }
}

fn take_name<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let (length, after) = rest.split_first_chunk()?;
    let (name, after) = after.split_at_checked(u16::from_le_bytes(*length).into())?;
    *rest = after;
    str::from_utf8(name).ok()
}

impl fmt::Display for TypeNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}, {}>", self.key, self.value)
    }
}
