//! Allocating and freeing the pages of an index's file, as part of a logged [`Step`].

pub(crate) mod free_map;
mod step;

pub(crate) use free_map::Pooled;
pub(crate) use step::{Role, Space, Step, expect_free};
