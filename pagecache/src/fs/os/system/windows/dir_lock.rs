//! The lock of a directory, which Windows does not have.
//!
//! It is a name among the machine's kernel objects: that of a mutex for the one exclusive holder, or
//! of an event for the shared ones. Nobody waits on either. A name has one kind of object at a time,
//! and lasts until its last handle is closed. So taking the lock is one atomic call that writes
//! nothing to the disk, and the end of a process releases it.
#![allow(unsafe_code)]

use std::io::Result;
use std::os::windows::io::OwnedHandle;
use std::path::Path;

use twox_hash::XxHash3_64;
use windows_sys::Win32::Foundation::{
    ERROR_ALREADY_EXISTS, ERROR_INVALID_HANDLE, GetLastError, SetLastError,
};
use windows_sys::Win32::Storage::FileSystem::SYNCHRONIZE;
use windows_sys::Win32::System::Threading::{CreateEventExW, CreateMutexExW};

use super::security::Descriptor;
use super::win32::{self, code, wide};
use crate::fs::Sharing;

#[derive(Debug)]
pub struct DirLock {
    _object: OwnedHandle,
}

impl DirLock {
    /// `None` if somebody else holds the directory, whose `path` is canonical and cannot change.
    pub fn take(path: &Path, sharing: Sharing) -> Result<Option<Self>> {
        let hash = XxHash3_64::oneshot(path.as_os_str().as_encoded_bytes());
        let name = wide(format!(r"Global\dbparts-directory-{hash:016x}"))?;
        let descriptor = Descriptor::open_to_all()?;
        let create = match sharing {
            Sharing::Shared => CreateEventExW,
            Sharing::Exclusive => CreateMutexExW,
        };
        // SAFETY: the attributes and the name outlive the call, and the handle is new.
        let (object, existed) = unsafe {
            SetLastError(0);
            let object = create(&descriptor.attributes(), name.as_ptr(), 0, SYNCHRONIZE);
            (win32::own(object), GetLastError() == ERROR_ALREADY_EXISTS)
        };
        match object {
            Ok(_) if existed && sharing == Sharing::Exclusive => Ok(None),
            Ok(_object) => Ok(Some(Self { _object })),
            // The name is that of the other kind.
            Err(error) if code(&error) == Some(ERROR_INVALID_HANDLE) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
