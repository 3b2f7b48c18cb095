//! Keeping a run of N threads on N cores, so that no arm hides work in a thread of its own.

pub(crate) use self::system::Confinement;

/// The cores that the process may use now.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs;

    use anyhow::{Context, Result};
    use rustix::io::Errno;
    use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

    /// While it lives, all threads of the process, and those that they start, share some cores.
    #[derive(Debug)]
    pub(crate) struct Confinement {
        before: CpuSet,
    }

    impl Confinement {
        pub fn to(cores: usize) -> Result<Self> {
            let (before, mut chosen) = (sched_getaffinity(None)?, CpuSet::new());
            // The last ones, as the first tends to serve the interrupts.
            let allowed = (0..CpuSet::MAX_CPU).rev().filter(|&core| before.is_set(core));
            allowed.take(cores).for_each(|core| chosen.set(core));
            let confinement = Self { before };
            confine(&chosen).with_context(|| format!("cannot keep to {cores} cores"))?;
            Ok(confinement)
        }
    }

    impl Drop for Confinement {
        fn drop(&mut self) {
            confine(&self.before).expect("the process had these cores before");
        }
    }

    /// Each thread has its own mask, and a peer's pool of threads can outlive a run.
    fn confine(cores: &CpuSet) -> Result<()> {
        for thread in fs::read_dir("/proc/self/task")? {
            let id = thread?.file_name().to_string_lossy().parse()?;
            match sched_setaffinity(Pid::from_raw(id), cores) {
                Ok(()) | Err(Errno::SRCH) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    /// Other systems offer no such thing, so there only the CPU time shows the hidden work.
    #[derive(Debug)]
    pub(crate) struct Confinement;

    impl Confinement {
        pub fn to(_cores: usize) -> anyhow::Result<Self> {
            Ok(Self)
        }
    }
}
