//! The primitives that loom replaces, so that it checks the shipped code of every dbparts crate.
//!
//! [`native`] and `model` have the same names. A crate imports `model` under
//! `cfg(all(test, dbparts_loom))`, and `native` otherwise. Each crate chooses for itself, so its
//! models run on an ordinary build of its dependencies.

mod fair_mutex;
mod fair_rwlock;
#[cfg(feature = "_testing")]
#[doc(hidden)]
pub mod model;
mod mutex;
pub mod native;
mod turnstile;

#[cfg(all(test, dbparts_loom))]
pub(crate) use model::*;
#[cfg(not(all(test, dbparts_loom)))]
pub(crate) use native::*;
