//! Large zeroed arrays in huge pages, and a hint for the processor's cache.

mod growing;
mod mapping;
mod paging;
mod prefetch;
mod region;
#[cfg(unix)]
#[path = "unix.rs"]
mod system;
#[cfg(windows)]
#[path = "windows.rs"]
mod system;

// For the other dbparts crates.
#[doc(hidden)]
pub use growing::Growing;
pub use mapping::mapped_bytes;
// For the other dbparts crates' tests.
#[cfg(feature = "_testing")]
#[doc(hidden)]
pub use mapping::{mapped_bytes_peak, reset_mapped_bytes_peak};
pub use prefetch::{prefetch, prefetch_to_write};
pub use region::{Atomics, Region};
