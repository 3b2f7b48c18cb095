//! Finding the bucket of a hash, and walking it under a shared latch or an exclusive one.
//!
//! The latch on a primary page guards the bucket's overflow pages and trees too, so those can be
//! latched in any order and let go again. A chain of any length needs only a few frames.

mod chain;
mod cycle_guard;
mod directory;
mod key;
mod table;
mod view;

pub(crate) use chain::Chain;
pub(crate) use cycle_guard::CycleGuard;
pub(crate) use key::{InChain, KeyEntries, RECORD_WEIGHT, StubAt, WEIGHT_MAX, Wanted};
pub(crate) use table::{Buckets, GUESSES_MAX, Reshaping, covering};
pub(crate) use view::{BucketView, prefetch_arena, prefetch_slots};
