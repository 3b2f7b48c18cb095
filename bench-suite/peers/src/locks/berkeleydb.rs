//! Berkeley DB's lock manager, through `native/berkeleydb.cc`.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use anyhow::{Result, ensure};
use dbparts_bench::suites::lockmgr::{Locker, OtherLocks, Request};

const NOT_GRANTED: c_int = -1;

unsafe extern "C" {
    safe fn berkeleydb_version() -> *const c_char;
    safe fn berkeleydb_open(partitions: u32, opened: &mut *mut c_void) -> c_int;
    fn berkeleydb_close(env: *mut c_void);
    fn berkeleydb_locker(env: *mut c_void, locker: &mut u32) -> c_int;
    fn berkeleydb_lock(
        env: *mut c_void,
        locker: u32,
        objects: *const u64,
        count: usize,
        is_exclusive: bool,
        may_wait: bool,
    ) -> c_int;
    fn berkeleydb_release_all(env: *mut c_void, locker: u32) -> c_int;
}

pub fn version() -> String {
    // SAFETY: the glue returns a static, terminated string.
    unsafe { CStr::from_ptr(berkeleydb_version()) }.to_string_lossy().into_owned()
}

/// Open from its creation to its drop.
pub struct Environment(*mut c_void);

// SAFETY: it is opened with `DB_THREAD`, which lets all threads use one handle.
unsafe impl Sync for Environment {}

impl OtherLocks for Environment {
    fn new(partitions: u32) -> Result<Self> {
        let mut env = ptr::null_mut();
        check(berkeleydb_open(partitions, &mut env)).map(|()| Self(env))
    }

    fn locker(&self, _: usize) -> Result<impl Locker> {
        let mut id = 0;
        // SAFETY: the environment is open.
        check(unsafe { berkeleydb_locker(self.0, &mut id) })?;
        Ok(Id { env: self, id })
    }
}

impl Drop for Environment {
    fn drop(&mut self) {
        // SAFETY: it is open, and no locker borrows it any more.
        unsafe { berkeleydb_close(self.0) }
    }
}

struct Id<'a> {
    env: &'a Environment,
    id: u32,
}

impl Locker for Id<'_> {
    fn lock(&mut self, request: &Request, may_wait: bool) -> Result<bool> {
        let (objects, count) = (request.objects.as_ptr(), request.objects.len());
        // SAFETY: the environment is open, and the objects are only read, during the call.
        match unsafe {
            berkeleydb_lock(self.env.0, self.id, objects, count, request.is_exclusive, may_wait)
        } {
            NOT_GRANTED => Ok(false),
            code => check(code).map(|()| true),
        }
    }

    fn release_all(&mut self) -> Result<()> {
        // SAFETY: the environment is open.
        check(unsafe { berkeleydb_release_all(self.env.0, self.id) })
    }
}

fn check(code: c_int) -> Result<()> {
    ensure!(code == 0, "Berkeley DB failed with code {code}");
    Ok(())
}
