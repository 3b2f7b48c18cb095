//! The facts about the machine that a reader needs to judge the figures.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// What `/proc` and `/sys` do not tell is left as `None`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: Option<String>,
    pub cores: usize,
    pub memory_bytes: Option<u64>,
    pub os: String,
    pub arch: String,
    pub kernel: Option<String>,
    pub transparent_huge_pages: Option<String>,
    /// The file system of `--dir`.
    pub disk_file_system: Option<String>,
    /// False if the cases meant for tmpfs ran under `--dir`.
    pub tmpfs: bool,
    pub debug_build: bool,
    pub portable_build: bool,
}

impl Machine {
    pub fn probe(dir: &Path, tmpfs: bool, allows_huge_pages: bool) -> Self {
        Self {
            cpu: processor(),
            cores: crate::harness::cores(),
            memory_bytes: bytes_field("/proc/meminfo", "MemTotal"),
            os: std::env::consts::OS.to_owned(),
            arch: std::env::consts::ARCH.to_owned(),
            kernel: read("/proc/sys/kernel/osrelease"),
            transparent_huge_pages: read("/sys/kernel/mm/transparent_hugepage/enabled")
                .and_then(|modes| Some(modes.split(['[', ']']).nth(1)?.to_owned()))
                .map(|mode| if allows_huge_pages { mode } else { "never".to_owned() }),
            disk_file_system: read("/proc/mounts")
                .and_then(|mounts| file_system(&mounts, &dir.canonicalize().ok()?)),
            tmpfs,
            debug_build: cfg!(debug_assertions),
            portable_build: cfg!(dbparts_portable),
        }
    }

    pub fn describe_cores(&self) -> String {
        match self.cores {
            1 => "1 core".to_owned(),
            cores => format!("{cores} cores"),
        }
    }

    /// What makes the figures mean less than they seem to.
    pub fn warnings(&self) -> impl Iterator<Item = &'static str> {
        let dir_in_memory = self.disk_file_system.as_deref() == Some("tmpfs");
        [
            (self.debug_build, "This is a debug build, so its times mean nothing."),
            (!self.tmpfs, "/dev/shm is missing or small, so all files go under --dir."),
            (dir_in_memory, "--dir is on tmpfs, where a sync costs nothing."),
        ]
        .into_iter()
        .filter_map(|(applies, warning)| applies.then_some(warning))
    }
}

/// The memory that this process holds.
#[cfg(feature = "hashidx")]
pub fn resident_bytes() -> Option<u64> {
    bytes_field("/proc/self/status", "VmRSS")
}

/// With its family and model, as a virtual machine may give several generations one name.
fn processor() -> Option<String> {
    let [name, family, model] =
        ["model name", "cpu family", "model"].map(|name| field("/proc/cpuinfo", name));
    let numbers = family.zip(model).map(|(family, model)| format!(" (family {family}/{model})"));
    Some(name? + &numbers.unwrap_or_default())
}

fn bytes_field(path: &str, name: &str) -> Option<u64> {
    Some(field(path, name)?.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

fn read(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// The value of the first `name: value` line.
fn field(path: &str, name: &str) -> Option<String> {
    let text = read(path)?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}

/// The type of the deepest, and then latest, mount that holds `dir`.
fn file_system(mounts: &str, dir: &Path) -> Option<String> {
    let mounts = mounts.lines().filter_map(|line| {
        let mut words = line.split(' ').skip(1);
        Some((words.next()?.replace("\\040", " "), words.next()?))
    });
    let holding = mounts.filter(|(point, _)| dir.starts_with(point));
    holding.max_by_key(|(point, _)| point.len()).map(|(_, kind)| kind.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_has_the_file_system_of_its_deepest_mount() {
        let mounts = "a / rootfs rw 0 0\nb /my\\040disk xfs rw 0 0\nc / ext4 rw 0 0";
        assert_eq!(file_system(mounts, Path::new("/my disk/x")).unwrap(), "xfs");
        assert_eq!(file_system(mounts, Path::new("/my disks")).unwrap(), "ext4");
    }
}
