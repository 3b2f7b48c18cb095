//! A page outside the pool.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::{Body, Lsn, PageId};

/// A page as it once was. It holds no latch, and clones share its bytes.
#[derive(Clone)]
pub struct PageCopy(Arc<Contents>);

struct Contents {
    id: PageId,
    lsn: Lsn,
    body: Box<Body>,
}

impl PageCopy {
    /// A copy of `body`, which the page `id` had after the change at `lsn`.
    pub fn new(id: PageId, lsn: Lsn, body: &Body) -> Self {
        // By way of a slice, so that the bytes do not pass through the stack.
        let body = Box::<[u8]>::from(&body[..]).try_into().expect("it is as long as a body");
        Self(Arc::new(Contents { id, lsn, body }))
    }

    /// Which page it was.
    #[inline]
    pub fn id(&self) -> PageId {
        self.0.id
    }

    /// The log position of the last change that it shows.
    #[inline]
    pub fn lsn(&self) -> Lsn {
        self.0.lsn
    }
}

impl Deref for PageCopy {
    type Target = Body;

    #[inline]
    fn deref(&self) -> &Body {
        &self.0.body
    }
}

impl fmt::Debug for PageCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PageCopy").field(&self.id()).finish()
    }
}
