//! How the detector learns, without a latch, that a lock which it has listed is gone.

use std::sync::{Arc, Weak};

/// Lives as long as the wait or the held lock that it belongs to.
#[derive(Default)]
pub(crate) struct Listing(Arc<()>);

/// The detector's end of a [`Listing`].
pub(crate) struct ListingRef(Weak<()>);

impl Listing {
    pub(crate) fn downgrade(&self) -> ListingRef {
        ListingRef(Arc::downgrade(&self.0))
    }
}

impl ListingRef {
    /// A `true` may be out of date. A `false` is final.
    pub(crate) fn is_live(&self) -> bool {
        self.0.strong_count() > 0
    }
}
