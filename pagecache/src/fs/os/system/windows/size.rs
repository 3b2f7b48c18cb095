//! The length of a file, and the space behind it.
//!
//! NTFS gives a file the space for all of its length, unless the file is sparse. That suits every
//! caller but recovery, which may have to lengthen a file on a full disk before it cuts it again.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{ErrorKind, Result};
use std::os::windows::fs::MetadataExt;
use std::ptr;

use windows_sys::Win32::Foundation::ERROR_USER_MAPPED_FILE;
use windows_sys::Win32::Storage::FileSystem::FILE_ATTRIBUTE_SPARSE_FILE;
use windows_sys::Win32::System::IO::DeviceIoControl;
use windows_sys::Win32::System::Ioctl::{FILE_SET_SPARSE_BUFFER, FSCTL_SET_SPARSE};

use super::overlapped::complete;
use super::patience::patiently_on;

pub fn set_size(file: &File, bytes: u64) -> Result<()> {
    match patiently_on(ERROR_USER_MAPPED_FILE, || file.set_len(bytes)) {
        Err(full) if full.kind() == ErrorKind::StorageFull => {
            set_sparse(file, true).map_err(|_| full).and_then(|()| file.set_len(bytes))
        }
        outcome => outcome,
    }
}

/// Secures the space of all of the file's length.
pub fn fill_holes(file: &File) -> Result<()> {
    let is_sparse = file.metadata()?.file_attributes() & FILE_ATTRIBUTE_SPARSE_FILE != 0;
    if is_sparse { set_sparse(file, false) } else { Ok(()) }
}

/// Clearing the flag allocates the holes, or fails for lack of space.
fn set_sparse(file: &File, is_sparse: bool) -> Result<()> {
    let setting = FILE_SET_SPARSE_BUFFER { SetSparse: is_sparse.into() };
    let (input, bytes) = ((&raw const setting).cast(), size_of_val(&setting) as u32);
    let (output, count) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: `setting` is this control's structure, and outlives the request. It has no output, and
    // an overlapped request needs no count.
    let set = complete(file, 0, |handle, request| unsafe {
        DeviceIoControl(handle, FSCTL_SET_SPARSE, input, bytes, output, 0, count, request)
    });
    set.map(drop)
}
