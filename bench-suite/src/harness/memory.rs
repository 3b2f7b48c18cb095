//! Giving every run the same memory: the same size of page, and a heap without a history.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use anyhow::Result;
use pagecache::memory::Region;

/// The variable from which the GNU C library takes its settings, when a process starts.
pub(crate) const TUNABLES_VARIABLE: &str = "GLIBC_TUNABLES";

/// The heap asks for huge pages, as our own tables do, and grows by steps that are large enough to
/// get them. Fixed thresholds also stop the allocator from adapting to the sizes that it has seen,
/// by which an earlier case decided whether a later one paid for page faults.
const TUNABLES: &str = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:\
                        glibc.malloc.top_pad=67108864:glibc.malloc.trim_threshold=1099511627776";

/// Replaces the process by one whose allocator has our settings, unless the user gave it others.
pub(crate) fn restart_with_fair_allocator() -> io::Result<()> {
    if !cfg!(target_env = "gnu") || env::var_os(TUNABLES_VARIABLE).is_some() {
        return Ok(());
    }
    let mut command = Command::new(env::current_exe()?);
    Err(command.args(env::args_os().skip(1)).env(TUNABLES_VARIABLE, TUNABLES).exec())
}

/// Takes huge pages from this process and from those that it starts.
pub(crate) fn forbid_huge_pages() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::thread::disable_transparent_huge_pages(true)?;
    Ok(())
}

/// Gives the free part of the heap back, so that a run pays for the memory that it touches,
/// whatever ran before it.
pub(crate) fn reset_heap() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code)]
    // SAFETY: it frees only pages that no allocation holds, under the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Touches and frees `bytes` of memory, just before a run that needs so much. A virtual machine may
/// hand idle memory back to its host, and whichever arm touched it next would pay many times the
/// usual cost of a page.
pub fn wake_memory(bytes: usize) -> Result<()> {
    Region::<u8>::zeroed(bytes)?.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
    Ok(())
}
