//! The table of whichever arm was chosen.

#[cfg(feature = "reference")]
use crate::reference::{Baseline, Partitioned, Patched};
use crate::tuned::Tuned;

#[cfg_attr(
    feature = "reference",
    allow(clippy::large_enum_variant, reason = "built once, in an Arc")
)]
// A tag of its own takes one comparison to dispatch on, where a niche takes five instructions.
#[cfg_attr(feature = "reference", repr(u8))]
pub(crate) enum AnyTable<K> {
    Tuned(Tuned<K>),
    #[cfg(feature = "reference")]
    Baseline(Partitioned<Baseline<K>>),
    #[cfg(feature = "reference")]
    Patched(Partitioned<Patched<K>>),
}

/// Calls a method of `Table` on an [`AnyTable`], statically, so that it can be inlined.
macro_rules! dispatch {
    ($table:expr, $method:ident($($argument:expr),*)) => {
        match $table {
            AnyTable::Tuned(table) => table.$method($($argument),*),
            #[cfg(feature = "reference")]
            AnyTable::Baseline(table) => table.$method($($argument),*),
            #[cfg(feature = "reference")]
            AnyTable::Patched(table) => table.$method($($argument),*),
        }
    };
}
pub(crate) use dispatch;
