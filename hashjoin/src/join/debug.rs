//! `Debug` for the handles.

/// Handles hold rows by the million, so they show only their counters.
macro_rules! debug_by_stats {
    ($handle:ident) => {
        impl<F: $crate::Format> std::fmt::Debug for $handle<F> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($handle)).field(&self.stats()).finish()
            }
        }
    };
}
pub(super) use debug_by_stats;
