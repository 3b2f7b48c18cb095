//! Lets a read-only open recover: pages that the pool writes go elsewhere than to their file.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pagecache::PAGE_BYTES;
use pagecache::fs::{File, FileSystem, Sharing};
use pagecache::sync::native::RwLock;

const PAGE: u64 = PAGE_BYTES as u64;
/// Written pages beyond this go to the system's temporary directory, for as long as that takes them.
const MEMORY_BYTES: u64 = 16 << 20;

/// The room for the written pages of all files of one store.
#[derive(Debug)]
pub struct Overlay {
    fs: Arc<dyn FileSystem>,
    scratch: OnceLock<Option<Box<dyn File>>>,
    /// Relaxed: it only hands out different offsets.
    taken_bytes: AtomicU64,
}

#[derive(Debug)]
enum Place {
    Memory(Box<[u8]>),
    Scratch(u64),
}

impl Overlay {
    pub fn new(fs: &Arc<dyn FileSystem>) -> Self {
        Self { fs: Arc::clone(fs), scratch: OnceLock::new(), taken_bytes: AtomicU64::new(0) }
    }

    fn scratch(&self) -> Option<&dyn File> {
        self.scratch.get_or_init(|| self.fs.scratch(&std::env::temp_dir()).ok()).as_deref()
    }

    /// Keeps `page`, in the place of its `old` contents if it had any.
    fn put(&self, page: &[u8], old: Option<&Place>) -> Place {
        let offset = match old {
            Some(Place::Memory(_)) => None,
            Some(&Place::Scratch(offset)) => Some(offset),
            None => self.taken_bytes.fetch_add(PAGE, Relaxed).checked_sub(MEMORY_BYTES),
        };
        let is_stored =
            |&at: &u64| self.scratch().is_some_and(|it| it.write_all_at(page, at).is_ok());
        offset.filter(is_stored).map_or_else(|| Place::Memory(page.into()), Place::Scratch)
    }
}

/// A data file with changes that never reach it. It is written in whole pages.
#[derive(Debug)]
pub struct OverlayFile {
    overlay: Arc<Overlay>,
    base: Option<Box<dyn File>>,
    state: RwLock<State>,
}

#[derive(Debug)]
struct State {
    size: u64,
    /// How much of `base` has never been cut off.
    base_size: u64,
    /// By their offsets.
    written: BTreeMap<u64, Place>,
}

impl OverlayFile {
    pub fn new(overlay: &Arc<Overlay>, base: Option<Box<dyn File>>) -> io::Result<Self> {
        let size = base.as_ref().map_or(Ok(0), |base| base.size())?;
        let state = RwLock::new(State { size, base_size: size, written: BTreeMap::new() });
        Ok(Self { overlay: Arc::clone(overlay), base, state })
    }
}

impl File for OverlayFile {
    /// Stops at the end of a page.
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        let (state, within) = (self.state.read(), offset % PAGE);
        if offset >= state.size {
            return Ok(0);
        }
        let bytes = into.len().min(PAGE_BYTES - within as usize);
        let into = &mut into[..bytes];
        let (file, offset) = match state.written.get(&(offset - within)) {
            Some(Place::Memory(page)) => {
                into.copy_from_slice(&page[within as usize..][..bytes]);
                return Ok(bytes);
            }
            Some(&Place::Scratch(start)) => (self.overlay.scratch(), start + within),
            None => (self.base.as_deref().filter(|_| offset < state.base_size), offset),
        };
        let read = file.map_or(Ok(0), |file| file.read_full_at(into, offset))?;
        into[read..].fill(0);
        Ok(bytes)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        assert!(offset.is_multiple_of(PAGE) && bytes.len().is_multiple_of(PAGE_BYTES));
        let mut state = self.state.write();
        for (page, offset) in bytes.chunks(PAGE_BYTES).zip((offset..).step_by(PAGE_BYTES)) {
            let place = self.overlay.put(page, state.written.get(&offset));
            state.written.insert(offset, place);
        }
        Ok(bytes.len())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.state.read().size)
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let mut state = self.state.write();
        state.written.split_off(&bytes);
        (state.size, state.base_size) = (bytes, state.base_size.min(bytes));
        Ok(())
    }

    fn allocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        let mut state = self.state.write();
        state.size = state.size.max(offset + bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// Nobody else sees the changes.
    fn try_lock(&self, _: Sharing) -> io::Result<bool> {
        Ok(true)
    }
}
