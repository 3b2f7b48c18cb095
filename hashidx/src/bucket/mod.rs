//! Finding the bucket of a hash, and walking it under a shared latch or an exclusive one.
//!
//! The latch on a primary page guards the bucket's overflow and list pages too, so those can be
//! latched in any order and let go again. A chain of any length needs only a few frames.

mod chain;
mod cycle_guard;
mod directory;
mod key;
mod list;
mod table;
mod view;

pub(crate) use chain::Chain;
pub(crate) use key::{INLINE_LOAD_MAX, Inline, KeyEntries, for_each_list};
pub(crate) use list::List;
pub(crate) use table::{Buckets, GUESSES_MAX, Reshaping, covering};
pub(crate) use view::{BucketView, prefetch_arena, prefetch_slots};
