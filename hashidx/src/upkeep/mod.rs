//! Keeping an index in shape: after each commit, and when asked to.
//!
//! A change of structure never changes what the index holds. It is a series of
//! [`Step`](crate::space::Step)s, one log record each, and every step leaves an ordinary, sound
//! index. So recovery has nothing to finish, and readers have no special case.

mod compact;
mod lists;
mod retain;
mod scrub;
mod split;
mod squeeze;
mod writer;

pub(crate) use compact::compact;
pub(crate) use lists::vacuum;
pub(crate) use retain::remove_rejected;
pub(crate) use split::make_room_for;
pub(crate) use writer::Writer;
