//! Changes of structure, which never change what the index holds.
//!
//! Each is a series of [`Step`](step::Step)s, one log record each, and every step leaves an
//! ordinary, sound index. So recovery has nothing to finish, and readers have no special case.

pub(crate) mod compact;
pub(crate) mod dissolve;
pub(crate) mod lists;
pub(crate) mod scrub;
pub(crate) mod space;
pub(crate) mod split;
pub(crate) mod squeeze;
pub(crate) mod step;
pub(crate) mod vacuum;
