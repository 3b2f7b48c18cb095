//! The stores written in C++, through the calls of `native/store.h`.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use dbparts_bench::suites::hashidx::{
    Db, Durability, Engine, Preload, Row, Session, Setup, Workload,
};

use super::traits::Traits;

#[repr(C)]
struct Bytes<'a> {
    data: *const u8,
    size: usize,
    borrows: PhantomData<&'a [u8]>,
}

impl<'a> Bytes<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        Self { data: bytes.as_ptr(), size: bytes.len(), borrows: PhantomData }
    }
}

#[repr(C)]
struct NativeSetup<'a> {
    dir: Bytes<'a>,
    logs: bool,
    syncs: bool,
    cache_bytes: usize,
    rows_max: usize,
}

type Handle = *mut c_void;

/// None keeps a pointer that it is given. All but `close` may be called from many threads at once.
#[repr(C)]
struct Calls {
    version: extern "C" fn() -> *const c_char,
    open: extern "C" fn(&NativeSetup<'_>) -> Handle,
    insert: unsafe extern "C" fn(Handle, *const [Bytes<'_>; 2], usize) -> c_int,
    remove: unsafe extern "C" fn(Handle, Bytes<'_>) -> c_int,
    get: unsafe extern "C" fn(Handle, Bytes<'_>, &mut [u8; 8]) -> c_int,
    settle: unsafe extern "C" fn(Handle) -> c_int,
    warm: unsafe extern "C" fn(Handle) -> c_int,
    close: unsafe extern "C" fn(Handle) -> c_int,
}

unsafe extern "C" {
    #[cfg(rocksdb)]
    safe static ROCKSDB_CALLS: Calls;
    #[cfg(tkrzw)]
    safe static TKRZW_CALLS: Calls;
}

#[cfg(rocksdb)]
pub const ROCKSDB: Native = Native {
    name: "rocksdb",
    traits: Traits { keeps_a_log: true, obeys_cache_size: true },
    calls: || &ROCKSDB_CALLS,
};

#[cfg(tkrzw)]
pub const TKRZW: Native = Native {
    name: "tkrzw",
    traits: Traits { keeps_a_log: false, obeys_cache_size: false },
    calls: || &TKRZW_CALLS,
};

pub struct Native {
    name: &'static str,
    traits: Traits,
    calls: fn() -> &'static Calls,
}

impl Native {
    pub fn version(&self) -> String {
        // SAFETY: the glue returns a static, terminated string.
        unsafe { CStr::from_ptr(((self.calls)().version)()) }.to_string_lossy().into_owned()
    }
}

impl Engine for Native {
    type Db = Open;

    fn format(&self) -> &'static str {
        self.name
    }

    fn supports(&self, workload: &Workload) -> bool {
        self.traits.support(workload)
    }

    fn open(&self, dir: &Path, setup: &Setup) -> Result<Open> {
        let calls = (self.calls)();
        let handle = (calls.open)(&NativeSetup {
            dir: Bytes::of(dir.as_os_str().as_encoded_bytes()),
            logs: setup.durability != Durability::Buffered,
            syncs: setup.durability == Durability::Sync,
            cache_bytes: setup.cache_bytes,
            rows_max: setup.rows_max,
        });
        ensure!(!handle.is_null(), "cannot open {}", self.name);
        Ok(Open { calls, handle })
    }
}

/// `handle` is open from creation until `close` or drop.
pub struct Open {
    calls: &'static Calls,
    handle: Handle,
}

// SAFETY: both stores let any number of threads use one handle.
unsafe impl Sync for Open {}

impl Db for Open {
    type Session<'a> = &'a Open;

    fn session(&self) -> Result<&Open> {
        Ok(self)
    }

    fn load(&self, preload: &Preload) -> Result<()> {
        let mut session = self;
        preload.in_batches(|rows| session.insert(rows))?;
        // SAFETY: the handle is open.
        is_found(unsafe { (self.calls.settle)(self.handle) }).map(drop)
    }

    fn warm(&mut self) -> Result<()> {
        // SAFETY: the handle is open.
        is_found(unsafe { (self.calls.warm)(self.handle) }).map(drop)
    }

    fn close(self) -> Result<()> {
        let open = ManuallyDrop::new(self);
        // SAFETY: the handle is open, and is neither used nor dropped again.
        is_found(unsafe { (open.calls.close)(open.handle) }).map(drop)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { (self.calls.close)(self.handle) };
    }
}

impl Session for &Open {
    #[inline]
    fn insert(&mut self, rows: &[Row]) -> Result<()> {
        fn pair(row: &Row) -> [Bytes<'_>; 2] {
            [Bytes::of(&row.key), Bytes::of(&row.value)]
        }
        let insert = |pairs: &[[Bytes<'_>; 2]]| {
            // SAFETY: the handle is open, and the pairs outlive the call.
            is_found(unsafe { (self.calls.insert)(self.handle, pairs.as_ptr(), pairs.len()) })
        };
        match rows {
            [row] => insert(&[pair(row)]),
            _ => insert(&rows.iter().map(pair).collect::<Vec<_>>()),
        }
        .map(drop)
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        // SAFETY: the handle is open, and the key outlives the call.
        is_found(unsafe { (self.calls.remove)(self.handle, Bytes::of(key)) }).map(drop)
    }

    #[inline]
    fn get<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let mut value = [0; 8];
        // SAFETY: the handle is open, the key outlives the call, and only eight bytes are written.
        let outcome = unsafe { (self.calls.get)(self.handle, Bytes::of(key), &mut value) };
        Ok(is_found(outcome)?.then(|| read(&value)))
    }
}

#[inline]
fn is_found(outcome: c_int) -> Result<bool> {
    match outcome {
        0 => Ok(true),
        1 => Ok(false),
        _ => bail!("the store failed, for the reason printed above"),
    }
}
