//! Padding against false sharing.

/// Keeps a value off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Line<T>(pub T);
