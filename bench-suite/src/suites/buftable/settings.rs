//! The arms and pool sizes that the cases go through.

use buftable::reference::Arm;

pub(super) const ARMS: [(&str, Option<Arm>); 3] =
    [("baseline", Some(Arm::Baseline)), ("patched", Some(Arm::Patched)), ("tuned", None)];

/// A pool of 8 KiB frames, and the speed-ups that the proposal reported for it, in the order of
/// [`Operation::ALL`](super::operations::Operation::ALL).
pub(super) struct Pool {
    pub name: &'static str,
    pub frames: usize,
    /// From the proposal's text, which does not say how they were measured.
    pub in_text: [Option<f64>; 4],
    /// From the proposal's benchmark, which leaves out hashing and locking.
    pub in_benchmark: [f64; 4],
}

pub(super) const POOLS: [Pool; 3] = [
    Pool {
        name: "256mb",
        frames: 1 << 15,
        in_text: [None; 4],
        in_benchmark: [2.19, 1.30, 1.21, 1.22],
    },
    Pool {
        name: "4gb",
        frames: 1 << 19,
        in_text: [Some(1.29), Some(1.66), None, Some(1.43)],
        in_benchmark: [2.19, 1.57, 1.38, 1.62],
    },
    Pool {
        name: "16gb",
        frames: 1 << 21,
        in_text: [Some(1.02), Some(1.18), None, Some(1.02)],
        in_benchmark: [1.89, 1.30, 1.31, 1.28],
    },
];
