//! The stores written in C++, through the calls of `native/store.h`.
#![allow(unsafe_code)]

#[cfg(all(rocksdb, feature = "txn"))]
pub mod txn;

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

/// Where a store that has a choice keeps what it reads.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
#[cfg_attr(not(rocksdb), expect(dead_code))]
enum Layout {
    Cached,
    /// Reads its files through mappings, and has no cache.
    Mapped,
    /// The same, with hash tables in place of sorted blocks and lists.
    Hashed,
}

#[repr(C)]
struct NativeSetup<'a> {
    dir: Bytes<'a>,
    layout: Layout,
    logs: bool,
    syncs: bool,
    direct_io: bool,
    keeps_values_apart: bool,
    expects_misses: bool,
    cache_bytes: usize,
    /// Zero leaves the store's default.
    write_buffer_bytes: usize,
    rows_max: usize,
}

type Handle = *mut c_void;

/// Is lent a value, with the context that came with it.
type Found = unsafe extern "C" fn(*mut c_void, Bytes<'_>);

/// Is lent the place of a key and its value.
type FoundAt = unsafe extern "C" fn(*mut c_void, usize, Bytes<'_>);

type GetMany = unsafe extern "C" fn(Handle, *const Bytes<'_>, usize, FoundAt, *mut c_void) -> c_int;

/// None keeps a pointer that it is given. All but `close` may be called from many threads at once.
#[repr(C)]
struct Calls {
    version: extern "C" fn() -> *const c_char,
    open: extern "C" fn(&NativeSetup<'_>) -> Handle,
    insert: unsafe extern "C" fn(Handle, *const [Bytes<'_>; 2], usize) -> c_int,
    remove: unsafe extern "C" fn(Handle, Bytes<'_>) -> c_int,
    get: unsafe extern "C" fn(Handle, Bytes<'_>, Found, *mut c_void) -> c_int,
    get_many: Option<GetMany>,
    compact: unsafe extern "C" fn(Handle) -> c_int,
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
    layout: Layout::Cached,
    calls: || &ROCKSDB_CALLS,
};

#[cfg(rocksdb)]
pub const ROCKSDB_MAPPED: Native = Native {
    name: "rocksdb, mapped",
    traits: Traits { keeps_a_log: true, obeys_cache_size: false },
    layout: Layout::Mapped,
    ..ROCKSDB
};

#[cfg(rocksdb)]
pub const ROCKSDB_HASHED: Native =
    Native { name: "rocksdb, hashed", layout: Layout::Hashed, ..ROCKSDB_MAPPED };

#[cfg(tkrzw)]
pub const TKRZW: Native = Native {
    name: "tkrzw",
    traits: Traits { keeps_a_log: false, obeys_cache_size: false },
    layout: Layout::Mapped,
    calls: || &TKRZW_CALLS,
};

pub struct Native {
    name: &'static str,
    traits: Traits,
    layout: Layout,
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

    fn can_open(&self, setup: &Setup) -> bool {
        !setup.keeps_duplicates
            && (self.traits.obeys_cache_size || !setup.direct_io && !setup.exceeds_cache)
    }

    fn open(&self, dir: &Path, setup: &Setup) -> Result<Open> {
        let calls = (self.calls)();
        let handle = (calls.open)(&NativeSetup {
            dir: Bytes::of(dir.as_os_str().as_encoded_bytes()),
            layout: self.layout,
            logs: setup.durability != Durability::Buffered,
            syncs: setup.durability == Durability::Sync,
            direct_io: setup.direct_io,
            keeps_values_apart: setup.keeps_values_apart(),
            expects_misses: setup.expects_misses,
            cache_bytes: setup.block_cache_bytes(),
            write_buffer_bytes: setup.write_buffer_bytes().unwrap_or(0),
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
        is_found(unsafe { (self.calls.compact)(self.handle) }).map(drop)
    }

    fn warm(&mut self) -> Result<()> {
        // SAFETY: the handle is open.
        is_found(unsafe { (self.calls.warm)(self.handle) }).map(drop)
    }

    fn settle(&self) -> Result<()> {
        // SAFETY: the handle is open.
        is_found(unsafe { (self.calls.settle)(self.handle) }).map(drop)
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
    fn insert(&mut self, rows: &[Row<impl AsRef<[u8]>>]) -> Result<()> {
        fn pair(row: &Row<impl AsRef<[u8]>>) -> [Bytes<'_>; 2] {
            [Bytes::of(&row.key), Bytes::of(row.value.as_ref())]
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
        let (mut read, mut output) = (Some(read), None);
        self.lend(key, |value| output = read.take().map(|read| read(value)))?;
        Ok(output)
    }

    fn get_many<V>(&mut self, rows: &[Row<V>], mut found: impl FnMut(usize, &[u8])) -> Result<()> {
        match self.calls.get_many {
            Some(get_many) => self.lend_many(get_many, rows, found),
            None => (rows.iter().enumerate())
                .try_for_each(|(at, row)| self.lend(&row.key, |value| found(at, value))),
        }
    }
}

impl Open {
    #[inline]
    fn lend<F: FnMut(&[u8])>(&self, key: &[u8], mut read: F) -> Result<()> {
        unsafe extern "C" fn found<F: FnMut(&[u8])>(read: *mut c_void, value: Bytes<'_>) {
            // SAFETY: `read` is the closure below, and the store holds the value until this returns.
            unsafe { (*read.cast::<F>())(std::slice::from_raw_parts(value.data, value.size)) }
        }
        let (key, read) = (Bytes::of(key), (&raw mut read).cast());
        // SAFETY: the handle is open, and the key and the closure outlive the call.
        is_found(unsafe { (self.calls.get)(self.handle, key, found::<F>, read) }).map(drop)
    }

    fn lend_many<V, F>(&self, get_many: GetMany, rows: &[Row<V>], mut read: F) -> Result<()>
    where
        F: FnMut(usize, &[u8]),
    {
        unsafe extern "C" fn found<F: FnMut(usize, &[u8])>(
            read: *mut c_void,
            at: usize,
            value: Bytes<'_>,
        ) {
            // SAFETY: `read` is the closure below, and the store holds the value until this returns.
            unsafe { (*read.cast::<F>())(at, std::slice::from_raw_parts(value.data, value.size)) }
        }
        let keys: Vec<_> = rows.iter().map(|row| Bytes::of(&row.key)).collect();
        let read = (&raw mut read).cast();
        // SAFETY: the handle is open, and the keys and the closure outlive the call.
        is_found(unsafe { get_many(self.handle, keys.as_ptr(), keys.len(), found::<F>, read) })
            .map(drop)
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
