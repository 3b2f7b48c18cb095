//! Who may use a directory or a lock.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io::{Error, Result};
use std::path::Path;
use std::{ptr, slice};

use windows_sys::Win32::Foundation::{ERROR_SUCCESS, HANDLE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
    SE_FILE_OBJECT, SetNamedSecurityInfoW,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetSecurityDescriptorDacl, GetTokenInformation,
    PROTECTED_DACL_SECURITY_INFORMATION, SECURITY_ATTRIBUTES, SECURITY_MAX_SID_SIZE, TOKEN_USER,
    TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::{CreateDirectoryW, SYNCHRONIZE};

use super::win32::{check, wide};

/// What `GetCurrentThreadEffectiveToken` returns, which is inline in C.
const EFFECTIVE_TOKEN: HANDLE = ptr::without_provenance_mut(-6isize as usize);

pub fn create_private_dir(path: &Path) -> Result<()> {
    let (path, descriptor) = (wide(path)?, Descriptor::private()?);
    // SAFETY: the path and the descriptor outlive the call.
    check(unsafe { CreateDirectoryW(path.as_ptr(), &descriptor.attributes()) })
}

/// The files that are in the directory inherit the new list too.
pub fn make_private(dir: &Path) -> Result<()> {
    let (dir, descriptor) = (wide(dir)?, Descriptor::private()?);
    let (mut list, mut is_present, mut is_default) = (ptr::null_mut(), 0, 0);
    // SAFETY: the descriptor is valid, and the others are there to be written.
    check(unsafe {
        GetSecurityDescriptorDacl(descriptor.0.0, &mut is_present, &mut list, &mut is_default)
    })?;
    let (parts, same) =
        (DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION, ptr::null_mut());
    // SAFETY: the list lies in the descriptor, which outlives the call. No other part is named.
    let status = unsafe {
        SetNamedSecurityInfoW(dir.as_ptr(), SE_FILE_OBJECT, parts, same, same, list, ptr::null())
    };
    if status == ERROR_SUCCESS { Ok(()) } else { Err(Error::from_raw_os_error(status as i32)) }
}

/// A security descriptor.
pub struct Descriptor(Local);

impl Descriptor {
    /// Lets every user hold a handle, and do no more.
    pub fn open_to_all() -> Result<Self> {
        Self::parse(&format!("D:(A;;{SYNCHRONIZE:#x};;;WD)"))
    }

    /// Admits the owner, this user, and the two that stand for root: the system and administrators.
    /// What an elevated user creates is owned by the administrators, so the user is named too.
    ///
    /// Files inherit it, because Windows does not check the directories on the way to a file.
    fn private() -> Result<Self> {
        let entries = ["OW", &user()?, "SY", "BA"].map(|who| format!("(A;OICI;FA;;;{who})"));
        Self::parse(&format!("D:P{}", entries.concat()))
    }

    fn parse(text: &str) -> Result<Self> {
        let (text, mut made) = (wide(text)?, ptr::null_mut());
        // SAFETY: the text ends in a zero, and the size need not be asked for.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                text.as_ptr(),
                SDDL_REVISION_1,
                &mut made,
                ptr::null_mut(),
            )
        })?;
        Ok(Self(Local(made)))
    }

    /// For a handle that no child inherits. They point into `self`.
    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.0.0,
            bInheritHandle: 0,
        }
    }
}

/// The security identifier that this thread acts as, such as `S-1-5-21-7-7-7-1001`.
fn user() -> Result<String> {
    #[repr(C)]
    struct Answer(TOKEN_USER, [u8; SECURITY_MAX_SID_SIZE as usize]);

    let mut answer = Answer(TOKEN_USER::default(), [0; _]);
    let (answer, bytes) = (&raw mut answer, size_of::<Answer>() as u32);
    // SAFETY: there is room for the structure, and for the identifier that it points to.
    check(unsafe {
        GetTokenInformation(EFFECTIVE_TOKEN, TokenUser, answer.cast(), bytes, &mut 0)
    })?;
    let mut text = ptr::null_mut();
    // SAFETY: the answer has just been filled in.
    check(unsafe { ConvertSidToStringSidW((*answer).0.User.Sid, &mut text) })?;
    let _text = Local(text.cast());
    // SAFETY: the text ends in a zero, and is freed only afterwards.
    let units =
        unsafe { slice::from_raw_parts(text, (0..).take_while(|&at| *text.add(at) != 0).count()) };
    Ok(String::from_utf16_lossy(units))
}

/// Memory that a call has left for its caller to free.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it came from `LocalAlloc`, and is never used again.
        unsafe { LocalFree(self.0) };
    }
}
