//! The map from key words to values, in the layout that suits the build side.
//!
//! A *directory* gives each word a *cell*, which is zero if the word is absent. Where words are
//! unique the cell is the row's value, mixed with a salt so as not to be zero. Otherwise it is the
//! start and length of the word's *run* in an array of values.

mod bloom;
mod dense;
mod directory;
mod finished;
mod frozen;
mod hits;
mod line;
mod lines;
mod linking;
mod memory;
mod phase;
mod policy;
mod ranked;
mod search;
mod shared_lines;
mod source;
mod word_stats;
mod writers;

pub use bloom::Bloom;
pub use finished::{Index, ROWS_MAX};
pub use hits::{Hits, Pairs};
pub use linking::{LinkMode, Linking};
#[cfg(feature = "arrow")]
pub use memory::AHEAD;
pub use phase::IndexPhase;
pub use policy::IndexPolicy;
pub use source::{Conflict, Source, Visit};
pub use word_stats::WordStats;
