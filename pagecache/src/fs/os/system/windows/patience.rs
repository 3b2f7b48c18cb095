//! Waiting for other programs, such as virus scanners and indexers, that hold a file for a moment.

use std::io::Result;
use std::thread;
use std::time::Duration;

use windows_sys::Win32::Foundation::{ERROR_SHARING_VIOLATION, WIN32_ERROR};

use super::win32::code;

/// The pauses double up to this, two seconds in all.
const PAUSE_MAX: Duration = Duration::from_millis(1024);

/// Repeats `call` while another program's share mode bars it.
pub fn patiently<T>(call: impl FnMut() -> Result<T>) -> Result<T> {
    patiently_on(ERROR_SHARING_VIOLATION, call)
}

/// Also repeats it while it fails with `passing`.
pub fn patiently_on<T>(passing: WIN32_ERROR, mut call: impl FnMut() -> Result<T>) -> Result<T> {
    let is_passing = |code| [passing, ERROR_SHARING_VIOLATION].contains(&code);
    let mut pause = Duration::from_millis(1);
    loop {
        match call() {
            Err(error) if code(&error).is_some_and(is_passing) && pause <= PAUSE_MAX => {
                thread::sleep(pause);
                pause *= 2;
            }
            outcome => return outcome,
        }
    }
}
