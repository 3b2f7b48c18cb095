//! How many rounds a group of cases gets.

use std::time::Duration;

use crate::harness::{Case, Size};

/// More rounds than these would only lengthen the report.
const ROUNDS_MAX: usize = 200;

/// Why a group would have another round, the weakest reason first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    None,
    /// A ratio's interval is wide.
    Wide,
    /// The same for a ratio that the summary shows, or would if it held: a patch's gain, or a loss.
    WideInSummary,
}

/// Some rounds in any case, and more while there is doubt and time is left.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    rounds: usize,
    time: Duration,
    time_for_summary: Duration,
}

impl Effort {
    pub fn exactly(rounds: usize) -> Self {
        Self { rounds, time: Duration::ZERO, time_for_summary: Duration::ZERO }
    }

    /// `seconds` overrides both times.
    pub fn usual(group: &[Case], size: Size, seconds: Option<u32>) -> Self {
        if !group.iter().any(|case| case.is_timed) {
            return Self::exactly(1);
        }
        let rounds = group.iter().map(|case| case.rounds.unwrap_or(size.pick(2, 3, 5))).max();
        let for_summary = match group.iter().any(|case| case.feature.is_some()) {
            true => size.pick(3, 20, 60),
            false => size.pick(0, 6, 15),
        };
        let [time, time_for_summary] = [size.pick(0, 1, 5), for_summary]
            .map(|usual| Duration::from_secs(seconds.unwrap_or(usual).into()));
        Self { rounds: rounds.unwrap_or(0), time, time_for_summary }
    }

    /// Whether another round follows those that are `done`, which have `spent` so much time.
    pub fn allows(self, done: usize, spent: Duration, doubt: impl FnOnce() -> Doubt) -> bool {
        let time = || match doubt() {
            Doubt::None => Duration::ZERO,
            Doubt::Wide => self.time,
            Doubt::WideInSummary => self.time_for_summary,
        };
        done < self.rounds || done < ROUNDS_MAX && spent < time()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_go_on_for_as_long_as_their_doubt_is_worth() {
        let [time, time_for_summary] = [1, 6].map(Duration::from_secs);
        let effort = Effort { rounds: 3, time, time_for_summary };
        let allowed = |done, seconds| {
            [Doubt::None, Doubt::Wide, Doubt::WideInSummary]
                .map(|doubt| effort.allows(done, Duration::from_secs(seconds), || doubt))
        };
        assert_eq!(allowed(2, 99), [true, true, true]);
        assert_eq!(allowed(3, 0), [false, true, true]);
        assert_eq!(allowed(3, 1), [false, false, true]);
        assert_eq!(allowed(3, 6), [false, false, false]);
        assert_eq!(allowed(ROUNDS_MAX, 0), [false, false, false]);
    }
}
