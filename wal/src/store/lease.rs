//! Lends each change the working memory of its thread's last one, so that commits do not allocate.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};

use super::scratch::Scratch;

/// A scratch, and the next spare one for a thread that nests changes.
struct Spare<'a> {
    scratch: Scratch<'a>,
    next: Option<Box<Spare<'static>>>,
}

thread_local! {
    static SPARE: Cell<Option<Box<Spare<'static>>>> = const { Cell::new(None) };
}

/// A [`Scratch`] that goes back to its thread when dropped.
pub(super) struct Lease<'a> {
    spare: ManuallyDrop<Box<Spare<'a>>>,
    not_send: PhantomData<*const ()>,
}

impl Lease<'_> {
    #[inline]
    pub(super) fn take() -> Self {
        let spare = SPARE.try_with(|first| {
            let mut spare = first.take()?;
            first.set(spare.next.take());
            Some(spare)
        });
        let spare = ManuallyDrop::new(spare.ok().flatten().unwrap_or_else(new_spare));
        Self { spare, not_send: PhantomData }
    }
}

#[cold]
fn new_spare() -> Box<Spare<'static>> {
    Box::new(Spare { scratch: Scratch::new(), next: None })
}

impl Drop for Lease<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut spare = unsafe { ManuallyDrop::take(&mut self.spare) };
        if !spare.scratch.reset() {
            return;
        }
        // SAFETY: only the lifetime changes, and `reset` has dropped all that borrows for it.
        let mut spare = unsafe { mem::transmute::<Box<Spare<'_>>, Box<Spare<'static>>>(spare) };
        // This fails only while the thread ends, and then the memory is simply freed.
        _ = SPARE.try_with(|first| {
            spare.next = first.take();
            first.set(Some(spare));
        });
    }
}

impl<'a> Deref for Lease<'a> {
    type Target = Scratch<'a>;

    #[inline]
    fn deref(&self) -> &Scratch<'a> {
        &self.spare.scratch
    }
}

impl DerefMut for Lease<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.spare.scratch
    }
}
