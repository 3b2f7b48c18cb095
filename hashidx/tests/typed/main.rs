//! The promises of typed indexes, through the public API.

mod calls;
mod codecs;
mod serde_types;
mod stored_types;
mod support;
