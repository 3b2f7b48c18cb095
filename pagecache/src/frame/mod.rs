//! A frame's descriptor: one state word, the page it holds, and that page's position in the log.
//!
//! - A latch is the only pin. The label (which page, if any) changes only under the exclusive
//!   latch, so whoever holds a latch and sees the right label has the right page.
//! - A frame that is dirty or being written cannot be claimed for another page.
//! - Hits are counted in the state word, by the same instruction that takes the latch. They double
//!   as the clock's reference marks.
//!
//! Latches are taken with Acquire and given up with Release, which orders the page's bytes, its
//! label and its log position. Orderings that say nothing else are Relaxed for that reason.

mod array;
mod descriptor;
mod holders;
mod latch;
#[cfg(all(test, dbparts_loom))]
mod loom_models;
mod parking;
mod state;

pub(crate) use array::{Exclusive, Frames, Latch, Shared};
pub(crate) use descriptor::Frame;
pub(crate) use latch::Refusal;
