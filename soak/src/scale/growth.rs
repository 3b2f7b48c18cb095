//! How much more an item may cost at the larger size.

/// Tables that double are fuller at one size than at another, which costs the locks 1.13.
const MEMORY_MAX: f64 = 1.25;
/// Beyond what caches or a busy machine explain. A quadratic job shows as 10.
const TIME_MAX: f64 = 4.0;
/// Time that grows this much more than a random read's earns a warning.
const TIME_OVER_READ_MAX: f64 = 1.25;

/// Each figure at the larger size over the same at the usual one.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub time: f64,
    pub memory: f64,
    pub random_read: f64,
}

impl Growth {
    /// What grew too much, if anything did.
    pub fn failure(self) -> Option<String> {
        let limits = [("memory", self.memory, MEMORY_MAX), ("time", self.time, TIME_MAX)];
        let (what, growth, max) = limits.into_iter().find(|(_, growth, max)| growth > max)?;
        Some(format!("{what} for an item grew {growth:.2} times, and may grow {max}"))
    }

    /// Whether the larger memory alone fails to explain the time. Noise may.
    pub fn is_suspect(self) -> bool {
        self.time > self.random_read.max(1.0) * TIME_OVER_READ_MAX
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Growth = Growth { time: 1.46, memory: 1.13, random_read: 1.28 };

    #[test]
    fn rounding_and_cache_misses_pass() {
        assert_eq!((USUAL.failure(), USUAL.is_suspect()), (None, false));
    }

    #[test]
    fn memory_beyond_the_allowance_fails() {
        let failure = Growth { memory: 1.3, ..USUAL }.failure();
        assert_eq!(failure.unwrap(), "memory for an item grew 1.30 times, and may grow 1.25");
    }

    #[test]
    fn time_is_first_suspect_and_fails_only_when_gross() {
        let slower = Growth { time: 2.0, ..USUAL };
        assert_eq!((slower.failure(), slower.is_suspect()), (None, true));
        assert!(Growth { time: 10.0, ..USUAL }.failure().unwrap().starts_with("time"));
    }
}
