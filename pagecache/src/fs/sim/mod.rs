//! A disk in memory that crashes and fails on demand.
//!
//! Every file and directory has two states: what the cache shows, and what the disk holds. A sync
//! copies the first to the second, a power cut copies a part, and a kill changes neither.

mod call;
mod content;
mod dir;
mod faults;
mod file;
mod ios;
mod machine;
mod paths;
mod pause;
mod space;
mod survivors;
mod tree;

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};

pub use self::faults::{Fault, Injected};
use self::ios::ProcessId;
pub use self::ios::{Io, IoKind, Ios};
use self::machine::Machine;
pub use self::pause::Pause;
pub use self::survivors::{Survivors, Unsynced};
use super::FileSystem;
use crate::sync::native::Mutex;

/// A simulated disk for crash tests, as one process sees it.
///
/// A crash, which is a [kill](Self::kill) or a [power cut](Self::cut_power), ends that process.
/// From then on all I/O through this value, its clones and their files fails and changes nothing,
/// and their locks are released, so the code under test can be dropped at leisure.
/// [`restart`](Self::restart) gives the next process its view of the same disk. The methods that
/// steer or inspect the disk work on any view, living or dead, and do not count as I/O.
///
/// The same seed and the same calls give the same outcome. At first the disk holds only `/`, which
/// is also the current directory.
///
/// # Examples
///
/// Cut the power at every I/O of a workload:
///
/// ```
/// use pagecache::fs::{Access, Caching, Fault, FileSystem, Ios, SimDisk, Survivors};
///
/// fn save(fs: &dyn FileSystem) -> std::io::Result<()> {
///     let file = fs.open("/draft".as_ref(), Access::Create, Caching::Cached)?;
///     file.write_all_at(&[7; 2000], 0)?;
///     file.sync()?;
///     fs.rename("/draft".as_ref(), "/final".as_ref())?;
///     fs.sync_dir("/".as_ref())
/// }
///
/// for n in 0.. {
///     let disk = SimDisk::new(n);
///     disk.inject(Ios::all().nth(n), Fault::PowerCut(Survivors::random()));
///     let saved = save(&disk).is_ok();
///     let finished = !disk.has_crashed();
///     disk.cut_power(Survivors::random());
///
///     let disk = disk.restart();
///     match disk.contents("/final") {
///         Ok(bytes) => assert_eq!(bytes, [7; 2000]),
///         Err(_) => assert!(!saved),
///     }
///     if finished {
///         break;
///     }
/// }
/// ```
#[derive(Clone)]
pub struct SimDisk {
    machine: Arc<Mutex<Machine>>,
    process: ProcessId,
}

impl SimDisk {
    /// The unit in which writes tear in a power cut.
    pub const SECTOR_BYTES: usize = content::SECTOR_BYTES;

    /// The unit in which files take space, and in which writes tear in a kill.
    pub const BLOCK_BYTES: usize = content::BLOCK_BYTES;

    /// An empty disk without a limit on its size. All chance on it follows from `seed`.
    pub fn new(seed: u64) -> Self {
        Self::on(Machine::new(tree::Tree::new(), seed))
    }

    fn on(machine: Machine) -> Self {
        Self { process: machine.process(), machine: Arc::new(Mutex::new(machine)) }
    }

    /// A clone of this view, in the form that options take.
    pub fn file_system(&self) -> Arc<dyn FileSystem> {
        Arc::new(self.clone())
    }

    /// An independent disk with the same files, unsynced changes and capacity, as a new process
    /// would find them after a kill. It has no faults or hooks, and counts I/O from zero.
    ///
    /// The two share their bytes until one is changed, so a fork is cheap.
    #[must_use]
    pub fn fork(&self, seed: u64) -> Self {
        Self::on(self.machine.lock().fork(seed))
    }

    /// Ends the running process. What it wrote stays in the cache, and stays unsynced.
    pub fn kill(&self) {
        self.machine.lock().kill();
    }

    /// Ends the running process and empties the cache. Of the unsynced changes, only `survivors`
    /// reach the disk.
    pub fn cut_power(&self, survivors: Survivors) {
        self.machine.lock().cut_power(&survivors);
    }

    /// Whether the process that this view belongs to has ended.
    pub fn has_crashed(&self) -> bool {
        !self.machine.lock().runs(self.process)
    }

    /// Starts a new process and returns its view, after killing any that still runs.
    #[must_use = "the old view stays dead"]
    pub fn restart(&self) -> Self {
        let process = self.machine.lock().restart();
        Self { machine: Arc::clone(&self.machine), process }
    }

    /// Makes `fault` strike the chosen I/Os, counted from now. Where several faults choose one I/O,
    /// the first injected strikes.
    ///
    /// A crash cancels the crashes that are still to come. Other faults last until
    /// [`heal`](Self::heal).
    pub fn inject(&self, ios: Ios, fault: Fault) -> Injected {
        self.machine.lock().script.inject(ios, fault)
    }

    /// Calls `hook` before each chosen I/O, counted from now, on the thread that makes it.
    ///
    /// The hook may steer or inspect the disk.
    pub fn before(&self, ios: Ios, hook: impl Fn(&Io, &SimDisk) + Send + Sync + 'static) {
        // Weak, because the machine owns its hooks.
        let machine = Arc::downgrade(&self.machine);
        let hook = move |io: &Io, process| {
            let machine = machine.upgrade().expect("the view that makes the I/O keeps the machine");
            hook(io, &Self { machine, process });
        };
        self.machine.lock().script.hook(ios, Arc::new(hook));
    }

    /// Sends a [`fork`](Self::fork) before each chosen I/O, seeded with its number. So one run of a
    /// workload yields a crash at each of its I/Os.
    pub fn fork_before(&self, ios: Ios) -> Receiver<Self> {
        // Relaxed: it only deals out seeds.
        let ((sender, forks), seeds) = (channel(), AtomicU64::new(0));
        self.before(ios, move |_, disk| _ = sender.send(disk.fork(seeds.fetch_add(1, Relaxed))));
        forks
    }

    /// Holds the first chosen I/O, before it has any effect, until the result is resumed or
    /// dropped. Other I/O goes on.
    pub fn pause(&self, ios: Ios) -> Pause {
        let (pause, barrier) = Pause::new();
        self.before(ios.take(1), move |io, _| barrier.hold(io));
        pause
    }

    /// Removes all faults and hooks, and the limits on capacity and descriptors.
    pub fn heal(&self) {
        let mut machine = self.machine.lock();
        (machine.capacity_blocks, machine.descriptors_max) = (None, usize::MAX);
        let script = std::mem::take(&mut machine.script);
        // A hook may own files, whose drop takes the lock.
        drop(machine);
        drop(script);
    }

    /// How many of the chosen I/Os all processes have attempted while they ran.
    pub fn count(&self, ios: Ios) -> u64 {
        self.machine.lock().history.count(&ios)
    }

    /// Limits the space that files may take. Past it, writes to new blocks and allocations fail
    /// with [`io::ErrorKind::StorageFull`], after taking what was left. Names and holes take no
    /// space.
    pub fn set_capacity(&self, bytes: u64) {
        self.machine.lock().capacity_blocks = Some(bytes / Self::BLOCK_BYTES as u64);
    }

    /// Lets the process open only `count` more files or directories than it has open now. Past that,
    /// opening or listing one fails as it does at the system's limit.
    pub fn limit_descriptors(&self, count: usize) {
        let mut machine = self.machine.lock();
        machine.descriptors_max = machine.descriptors() + count;
    }

    /// Moves a directory, durably and behind the back of the process that has it open.
    ///
    /// # Errors
    ///
    /// If `from` is no directory, or `to` exists or has no parent.
    pub fn move_dir(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
        self.machine.lock().move_dir(&paths::absolute(from.as_ref()), &paths::absolute(to.as_ref()))
    }

    /// The space that files take, including open files that have no name.
    pub fn used_bytes(&self) -> u64 {
        self.machine.lock().used_blocks() * Self::BLOCK_BYTES as u64
    }

    /// The absolute paths of all files, sorted.
    pub fn files(&self) -> Vec<PathBuf> {
        self.machine.lock().tree.file_paths()
    }

    /// A file's bytes, as a read would find them.
    ///
    /// # Errors
    ///
    /// If there is no file at `path`.
    pub fn contents(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let machine = self.machine.lock();
        let content = machine.tree.content(machine.tree.find_file(path.as_ref())?);
        let mut bytes = vec![0; usize::try_from(content.size()).map_err(io::Error::other)?];
        content.read(&mut bytes, 0);
        Ok(bytes)
    }

    /// Replaces bytes of a file, in the cache and on the disk alike.
    ///
    /// # Errors
    ///
    /// If there is no file at `path`, or it ends before the last of the bytes.
    pub fn damage(&self, path: impl AsRef<Path>, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let tree = &mut self.machine.lock().tree;
        tree.content_mut(tree.find_file(path.as_ref())?).damage(bytes, offset)
    }

    /// Inverts one byte of a file, in the cache and on the disk alike.
    ///
    /// # Errors
    ///
    /// If there is no file at `path`, or it ends before the byte.
    pub fn flip_byte(&self, path: impl AsRef<Path>, offset: u64) -> io::Result<()> {
        let tree = &mut self.machine.lock().tree;
        let content = tree.content_mut(tree.find_file(path.as_ref())?);
        let mut byte = [0];
        content.read(&mut byte, offset);
        content.damage(&[!byte[0]], offset)
    }
}

impl fmt::Debug for SimDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimDisk").field("process", &self.process).finish_non_exhaustive()
    }
}
