//! Room on the stack for a value, so that a caller's closure can run after the latch is released.

use std::mem::MaybeUninit;

use pagecache::BODY_BYTES;

pub(super) struct Buffer {
    short: [u8; 16],
    /// Even a corrupt page holds no longer value.
    long: MaybeUninit<[u8; BODY_BYTES]>,
}

impl Buffer {
    #[inline(always)]
    pub fn new() -> Self {
        Self { short: [0; _], long: MaybeUninit::uninit() }
    }

    /// A function that copies a value here. The usual short values need no call.
    #[inline(always)]
    pub fn copier<'b>(&'b mut self) -> impl FnOnce(&[u8]) -> &'b [u8] {
        let Self { short, long } = self;
        #[inline(always)]
        move |value| {
            let (short, long, len) = (short, long, value.len());
            if let 8..=16 = len {
                short[len - 8..len].copy_from_slice(&value[len - 8..]);
                short[..8].copy_from_slice(&value[..8]);
                return &short[..len];
            }
            let long: &mut [MaybeUninit<u8>] = long.as_mut();
            long[..len].write_copy_of_slice(value)
        }
    }
}
