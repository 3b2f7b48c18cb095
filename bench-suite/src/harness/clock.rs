//! Time on the wall's clock, and the processor time that the process spends meanwhile.

use std::ops::{Add, AddAssign};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// How long some work took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Elapsed {
    /// By the wall's clock.
    pub wall: Duration,
    /// The processor time of all threads, the system's share included. Zero if it is not known.
    pub cpu: Duration,
}

impl From<Duration> for Elapsed {
    fn from(wall: Duration) -> Self {
        Self { wall, cpu: Duration::ZERO }
    }
}

impl Add for Elapsed {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { wall: self.wall + other.wall, cpu: self.cpu + other.cpu }
    }
}

impl AddAssign for Elapsed {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// A reading of both clocks. That of the processor takes a system call, which [`start`](Self::start)
/// and [`end`](Self::end) keep off the wall's clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub wall: Instant,
    cpu: Duration,
}

impl Reading {
    pub fn start() -> Self {
        let cpu = cpu_time();
        Self { wall: Instant::now(), cpu }
    }

    pub fn end() -> Self {
        Self { wall: Instant::now(), cpu: cpu_time() }
    }

    pub fn since(self, start: Self) -> Elapsed {
        Elapsed { wall: self.wall - start.wall, cpu: self.cpu.saturating_sub(start.cpu) }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
