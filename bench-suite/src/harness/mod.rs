//! What a suite is written with. `docs/contributing.md` walks through an example.
//!
//! A [`Suite`] declares [`Case`]s on a [`Plan`]. Each case has arms: closures that set up, time
//! their work with [`time`] or [`on_threads`], check the answer, and return a [`Sample`].

mod case;
mod keys;
mod lazy;
mod peer;
mod plan;
mod sample;
mod sampler;
mod scratch;
#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
mod server;
mod timing;
mod usage;

pub use case::Case;
pub use keys::Keys;
pub use lazy::Lazy;
pub use plan::{Plan, Size, Suite};
pub use sample::{Latencies, Sample};
pub use sampler::Sampler;
pub use scratch::{Run, ScratchDir};
pub use timing::{Timed, Worker, on_threads, time, wake_memory};
pub use usage::{Usage, bytes_written_under};

pub(crate) use case::{Arm, Proposal};
pub(crate) use peer::{Peer, Presence, split_mode};
pub(crate) use plan::Settings;
pub(crate) use sample::{Better, Metric, SERIAL_PER_ROW_NS, TOTAL_PER_ROW_NS};
pub(crate) use scratch::Scratch;
#[cfg(feature = "postgres")]
pub(crate) use server::Server;
pub(crate) use timing::cores;
