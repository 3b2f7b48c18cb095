//! Input that is built once, and only if a run needs it.

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;

use anyhow::Result;

use super::Run;

/// A value that the first [`get`](Self::get) builds and all clones share.
///
/// A case is dropped as soon as it has run, so the value is freed after the last case that holds a
/// clone. Declare the cases that share a large input next to each other.
pub struct Lazy<T>(Rc<Shared<T>>);

type Build<T> = dyn Fn(&Run) -> Result<T>;

struct Shared<T> {
    value: OnceCell<T>,
    build: Box<Build<T>>,
}

impl<T> Lazy<T> {
    /// Keeps `build` for later.
    pub fn new(build: impl Fn(&Run) -> Result<T> + 'static) -> Self {
        Self(Rc::new(Shared { value: OnceCell::new(), build: Box::new(build) }))
    }

    /// The value, built now if this is the first call. Call it before the clock starts.
    pub fn get(&self, run: &Run) -> Result<&T> {
        if let Some(value) = self.0.value.get() {
            return Ok(value);
        }
        let value = (self.0.build)(run)?;
        Ok(self.0.value.get_or_init(|| value))
    }
}

impl<T> Clone for Lazy<T> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

impl<T> fmt::Debug for Lazy<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lazy").field("built", &self.0.value.get().is_some()).finish()
    }
}
