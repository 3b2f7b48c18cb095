//! What Windows has in place of modes, and the files that other programs hold there.
#![allow(unsafe_code)]

use std::fs::{self, OpenOptions};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{ptr, slice, thread};

use pagecache::fs::{Access, Caching, FileSystem, OsFileSystem};
use tempfile::tempdir;
use windows_sys::Win32::Security::Authorization::{
    ConvertSecurityDescriptorToStringSecurityDescriptorW as describe, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION as DACL, GetFileSecurityW};

use crate::open;

/// Those whom the access list of `path` names, as SDDL abbreviates them.
fn admitted(path: &Path) -> Vec<String> {
    let path = Vec::from_iter(path.as_os_str().encode_wide().chain([0]));
    let (mut buffer, mut text, mut len) = ([0u64; 512], ptr::null_mut(), 0);
    let (bytes, descriptor) = (size_of_val(&buffer) as u32, buffer.as_mut_ptr().cast());
    // SAFETY: the buffer has that many bytes, and the text, which is leaked, that many units.
    let text = unsafe {
        assert_ne!(GetFileSecurityW(path.as_ptr(), DACL, descriptor, bytes, &mut 0), 0);
        assert_ne!(describe(descriptor, SDDL_REVISION_1, DACL, &mut text, &mut len), 0);
        String::from_utf16_lossy(slice::from_raw_parts(text, len as usize))
    };
    text.split(')').filter_map(|entry| Some(entry.rsplit_once(';')?.1.to_owned())).collect()
}

fn assert_private(path: &Path) {
    let admitted = admitted(path);
    let is_group = |who: &String| ["WD", "BU", "AU"].contains(&who.as_str());
    assert!(!admitted.is_empty() && !admitted.iter().any(is_group), "{admitted:?}");
}

#[test]
fn a_new_directory_admits_no_group_of_users() {
    let parent = tempdir().unwrap();
    OsFileSystem.create_dir(&parent.path().join("new")).unwrap();
    assert_private(&parent.path().join("new"));
}

#[test]
fn a_directory_that_is_made_private_passes_that_on_to_its_files() {
    let dir = tempdir().unwrap();
    let [path, earlier, later] = [".", "earlier", "later"].map(|name| dir.path().join(name));
    // `*S-1-1-0` is everyone.
    let granted =
        Command::new("icacls").arg(dir.path()).args(["/grant", "*S-1-1-0:(OI)R"]).output();
    assert!(granted.unwrap().status.success());
    let _earlier = open(&OsFileSystem, &earlier, Access::CreateNew);
    assert!(admitted(&earlier).contains(&"WD".into()));

    OsFileSystem.open_dir(&path).unwrap().make_private().unwrap();
    let _later = open(&OsFileSystem, &later, Access::CreateNew);
    [path, earlier, later].iter().for_each(|path| assert_private(path));
}

#[test]
fn a_call_waits_for_a_program_that_holds_its_file_for_a_moment() {
    let dir = tempdir().unwrap();
    let [f, g] = ["f", "g"].map(|name| dir.path().join(name));
    let beside_a_scanner = |path: &Path, call: &dyn Fn() -> std::io::Result<()>| {
        let scanner = OpenOptions::new().read(true).share_mode(0).open(path).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| (thread::sleep(Duration::from_millis(20)), drop(scanner)));
            call().unwrap();
        });
    };
    fs::write(&f, b"data").unwrap();
    beside_a_scanner(&f, &|| OsFileSystem.open(&f, Access::Write, Caching::Cached).map(drop));
    beside_a_scanner(&f, &|| OsFileSystem.rename(&f, &g));
    beside_a_scanner(&g, &|| OsFileSystem.remove(&g));
}
