//! What a life runs in.

use std::path::Path;
use std::sync::Arc;

use pagecache::fs::FileSystem;

use crate::model::Event;

/// The surroundings of a life: a simulated disk, or a real one and a parent process.
pub trait World: Sync {
    fn file_system(&self) -> Arc<dyn FileSystem>;

    /// The directory that holds the stores.
    fn root(&self) -> &Path;

    fn tell(&self, event: Event);

    /// Whether the disk may have failed a call, other than for a shortage.
    fn has_failed(&self) -> bool {
        false
    }

    /// Whether a call that begins now may lack space or descriptors.
    fn may_run_short(&self) -> bool {
        false
    }

    /// Whether the disk may hold other pages than were written.
    fn is_damaged(&self) -> bool {
        false
    }

    /// The work is done and the stores are about to close, which is the last chance to crash.
    fn before_closing(&self);
}
