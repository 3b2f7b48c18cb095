//! The calls that differ between systems, under the same names. `docs/platforms.md` says what each
//! rests on.
//!
//! `posix` or `windows` has what nothing works without. `linux` and `apple` have what those systems
//! add, and `portable` stands in for it elsewhere.

#[cfg(target_vendor = "apple")]
mod apple;
#[cfg(all(target_os = "linux", not(dbparts_portable)))]
mod linux;
#[cfg(not(all(target_os = "linux", not(dbparts_portable))))]
mod portable;
#[cfg(unix)]
mod posix;
#[cfg(windows)]
mod windows;

#[cfg(all(target_os = "linux", not(dbparts_portable)))]
pub(super) use linux::*;
#[cfg(not(all(target_os = "linux", not(dbparts_portable))))]
pub(super) use portable::*;
#[cfg(unix)]
pub(super) use posix::*;
#[cfg(windows)]
pub(super) use windows::*;
