//! Keeping an index in shape: after each commit, in the background, and when asked to.
//!
//! A change of structure never changes what the index holds. It is a series of
//! [`Step`](crate::space::Step)s, one log record each, and every step leaves an ordinary, sound
//! index. So recovery has nothing to finish, and readers have no special case.

mod clean;
mod compact;
mod janitor;
mod keys;
mod long;
mod pack;
mod retain;
mod scrub;
mod shrink;
mod split;
mod squeeze;
mod sweep;
mod together;
mod victims;
mod writer;

pub(crate) use compact::{compact, vacuum};
pub(crate) use retain::remove_rejected;
pub(crate) use split::{expect_load, make_room_for};
pub(crate) use together::commit_together;
pub(crate) use writer::Writer;
