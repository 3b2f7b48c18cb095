//! RocksDB's transactions and snapshots, through the calls of `native/transactions.h`.

use std::ffi::{c_int, c_void};
use std::ptr;

use anyhow::{Result, ensure};
use dbparts_bench::suites::txn::{Snapshot, Transactional, Transfer};

use super::{Bytes, Calls, Handle, Native, Open, ROCKSDB_MAPPED, is_found};

/// Is lent a key and its value, with the context that came with it.
type FoundRow = unsafe extern "C" fn(*mut c_void, Bytes<'_>, Bytes<'_>);

/// For a store that one of the two tables below has opened. A connection or a snapshot is for one
/// thread, and must end before its store closes.
#[repr(C)]
struct TransactionCalls {
    connect: unsafe extern "C" fn(Handle) -> Handle,
    transfer: unsafe extern "C" fn(Handle, &Transfer, &mut usize) -> c_int,
    disconnect: unsafe extern "C" fn(Handle),
    snapshot: unsafe extern "C" fn(Handle) -> Handle,
    get: unsafe extern "C" fn(Handle, Bytes<'_>, FoundRow, *mut c_void) -> c_int,
    scan: unsafe extern "C" fn(Handle, FoundRow, *mut c_void) -> c_int,
    release: unsafe extern "C" fn(Handle),
}

unsafe extern "C" {
    safe static ROCKSDB_OPTIMISTIC_CALLS: Calls;
    safe static ROCKSDB_PESSIMISTIC_CALLS: Calls;
    #[link_name = "ROCKSDB_TRANSACTION_CALLS"]
    safe static CALLS: TransactionCalls;
}

pub const OPTIMISTIC: Native = Native { calls: || &ROCKSDB_OPTIMISTIC_CALLS, ..ROCKSDB_MAPPED };
pub const PESSIMISTIC: Native = Native { calls: || &ROCKSDB_PESSIMISTIC_CALLS, ..ROCKSDB_MAPPED };

impl Transactional for Open {
    fn connect(&self) -> Result<impl FnMut(&Transfer) -> Result<usize>> {
        let connection = Child::new(self, CALLS.connect, CALLS.disconnect)?;
        Ok(move |transfer: &Transfer| {
            let mut retries = 0;
            // SAFETY: the handle is a live connection.
            let outcome = unsafe { (CALLS.transfer)(connection.handle(), transfer, &mut retries) };
            ensure!(is_found(outcome)?, "an account is missing");
            Ok(retries)
        })
    }

    fn snapshot(&self) -> Result<impl Snapshot> {
        Child::new(self, CALLS.snapshot, CALLS.release).map(Reader)
    }
}

/// A connection or a snapshot, which lives until it is dropped.
struct Child<'a> {
    handle: Handle,
    end: unsafe extern "C" fn(Handle),
    _store: &'a Open,
}

impl<'a> Child<'a> {
    fn new(
        store: &'a Open,
        begin: unsafe extern "C" fn(Handle) -> Handle,
        end: unsafe extern "C" fn(Handle),
    ) -> Result<Self> {
        let tables = [&ROCKSDB_OPTIMISTIC_CALLS, &ROCKSDB_PESSIMISTIC_CALLS];
        ensure!(tables.iter().any(|&it| ptr::eq(it, store.calls)), "the store has no transactions");
        // SAFETY: the store is open, and of a kind that these calls take.
        Ok(Self { handle: unsafe { begin(store.handle) }, end, _store: store })
    }

    /// A closure that named the field would capture only that.
    fn handle(&self) -> Handle {
        self.handle
    }
}

impl Drop for Child<'_> {
    fn drop(&mut self) {
        // SAFETY: the store is still open, and the handle is not used again.
        unsafe { (self.end)(self.handle) }
    }
}

struct Reader<'a>(Child<'a>);

impl Snapshot for Reader<'_> {
    #[inline]
    fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let (mut read, mut output) = (Some(read), None);
        let mut found = |_: &[u8], value: &[u8]| output = read.take().map(|read| read(value));
        let (found, context) = callback(&mut found);
        // SAFETY: the handle is a live snapshot, and the key and the closure outlive the call.
        is_found(unsafe { (CALLS.get)(self.0.handle, Bytes::of(key), found, context) })?;
        Ok(output)
    }

    fn scan(&self, mut found: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let (found, context) = callback(&mut found);
        // SAFETY: the handle is a live snapshot, and the closure outlives the call.
        is_found(unsafe { (CALLS.scan)(self.0.handle, found, context) }).map(drop)
    }
}

/// A function that calls `closure`, and the context to give it.
fn callback<F: FnMut(&[u8], &[u8])>(closure: &mut F) -> (FoundRow, *mut c_void) {
    unsafe extern "C" fn call<F: FnMut(&[u8], &[u8])>(
        closure: *mut c_void,
        key: Bytes<'_>,
        value: Bytes<'_>,
    ) {
        // SAFETY: the context is the closure, and the store holds the row until this returns.
        unsafe {
            let [key, value] = [key, value].map(|it| std::slice::from_raw_parts(it.data, it.size));
            (*closure.cast::<F>())(key, value);
        }
    }
    (call::<F>, ptr::from_mut(closure).cast())
}
