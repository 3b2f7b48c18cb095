//! What one pass over a probe side leaves for its remainder.

use std::sync::Arc;

use super::resident::Marks;
use crate::spill::Partitions;

#[derive(Clone)]
pub enum Pass {
    Nothing,
    Marks(Arc<Marks>),
    Partitions(Arc<Partitions>),
}
