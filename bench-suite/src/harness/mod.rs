//! What a suite is written with. `docs/contributing.md` walks through an example.
//!
//! A [`Suite`] declares [`Case`]s on a [`Plan`]. Each case has arms: closures that set up, time
//! their work with [`time`] or [`on_threads`], check the answer, and return a [`Sample`].

mod case;
mod claims;
mod clock;
mod cores;
mod device;
mod distance;
mod keys;
mod lazy;
mod memory;
mod peer;
mod plan;
mod sample;
mod sampler;
mod scratch;
#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
mod server;
mod timing;

pub use case::Case;
pub use claims::{Limit, Patch};
pub use clock::Elapsed;
pub use device::bytes_written_under;
pub use keys::Keys;
pub use lazy::Lazy;
pub use memory::wake_memory;
pub use plan::{Plan, Size, Suite};
pub use sample::{Latencies, Sample};
pub use sampler::Sampler;
pub use scratch::{Run, ScratchDir};
pub use timing::{Timed, Worker, on_threads, time};

pub(crate) use case::Arm;
pub(crate) use claims::{Bound, Feature, Proposal, is_baseline, is_peer, is_rival};
pub(crate) use cores::{Confinement, cores};
pub(crate) use distance::transfer_time;
#[cfg(feature = "postgres")]
pub(crate) use memory::TUNABLES_VARIABLE;
pub(crate) use memory::{forbid_huge_pages, reset_heap, restart_with_fair_allocator};
pub(crate) use peer::{Peer, Presence, split_mode};
pub(crate) use plan::Settings;
pub(crate) use sample::{Better, HOTTEST_LINE_WRITES, Metric};
pub(crate) use scratch::Scratch;
#[cfg(feature = "postgres")]
pub(crate) use server::Server;
