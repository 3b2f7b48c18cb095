//! What one run of one arm measured.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::Elapsed;

pub(super) const OPS_PER_S: &str = "ops_per_s";
/// The metric from which the report projects a ceiling for many cores.
pub(crate) const HOTTEST_LINE_WRITES: &str = "hottest_line_writes_per_op";

/// The direction in which a metric improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Better {
    Higher,
    Lower,
    Neither,
}

#[derive(Clone, Debug)]
pub(crate) struct Metric {
    pub name: String,
    pub value: f64,
    pub better: Better,
}

/// The named metrics of one run. The first is the case's headline.
///
/// The end of a name gives its unit: `_per_s`, `_ns` and `_bytes` are scaled for display. An arm
/// returns the same metrics every time, though arms may differ. Values are finite and not negative.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Sample {
    pub(crate) metrics: Vec<Metric>,
}

impl Sample {
    /// A sample without metrics, for a case whose headline is not a throughput.
    pub fn new() -> Self {
        Self::default()
    }

    /// A sample with the metric `ops_per_s`, and `cpu_per_op_ns` if `elapsed` knows it.
    pub fn rate(ops: usize, elapsed: impl Into<Elapsed>) -> Self {
        let Elapsed { wall, cpu } = elapsed.into();
        let sample = Self::new().higher(OPS_PER_S, ops as f64 / wall.as_secs_f64());
        match cpu {
            Duration::ZERO => sample,
            _ => sample.lower("cpu_per_op_ns", cpu.as_nanos() as f64 / ops as f64),
        }
    }

    /// Adds a metric of which more is better.
    pub fn higher(self, name: impl Into<String>, value: f64) -> Self {
        self.with(name.into(), value, Better::Higher)
    }

    /// Adds a metric of which less is better.
    pub fn lower(self, name: impl Into<String>, value: f64) -> Self {
        self.with(name.into(), value, Better::Lower)
    }

    /// Adds a metric that only describes the run, such as the number of splits.
    pub fn neutral(self, name: impl Into<String>, value: f64) -> Self {
        self.with(name.into(), value, Better::Neither)
    }

    /// Adds `{name}_p50_ns`, `{name}_p99_ns` and `{name}_max_ns`.
    pub fn latencies(self, name: &str, latencies: &Latencies) -> Self {
        let at = |quantile| latencies.0.value_at_quantile(quantile) as f64;
        self.lower(format!("{name}_p50_ns"), at(0.5))
            .lower(format!("{name}_p99_ns"), at(0.99))
            .lower(format!("{name}_max_ns"), at(1.0))
    }

    fn with(mut self, name: String, value: f64, better: Better) -> Self {
        self.metrics.push(Metric { name, value, better });
        self
    }
}

/// A histogram of durations of up to an hour, accurate to 1%. Keep one a thread, then `sum` them.
#[derive(Clone, Debug)]
pub struct Latencies(Histogram<u64>);

impl Latencies {
    /// An empty histogram. It never allocates after this.
    pub fn new() -> Self {
        const HOUR_NS: u64 = 3_600_000_000_000;
        Self(Histogram::new_with_max(HOUR_NS, 2).expect("the bounds are valid"))
    }

    /// Counts one duration.
    #[inline]
    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(u64::try_from(latency.as_nanos()).unwrap_or(u64::MAX));
    }
}

impl Default for Latencies {
    fn default() -> Self {
        Self::new()
    }
}

impl std::iter::Sum for Latencies {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::new(), |mut all, part| {
            all.0.add(part.0).expect("all histograms have the same bounds");
            all
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latencies_of_several_threads_add_up() {
        let part = |micros: std::ops::RangeInclusive<u64>| {
            let mut latencies = Latencies::new();
            micros.for_each(|us| latencies.record(Duration::from_micros(us)));
            latencies
        };
        let all = [part(1..=500), part(501..=1000)].into_iter().sum();
        let metrics = Sample::new().latencies("commit", &all).metrics;
        let expected = [("commit_p50_ns", 5e5), ("commit_p99_ns", 9.9e5), ("commit_max_ns", 1e6)];
        assert_eq!(metrics.len(), expected.len());
        for (metric, (name, value)) in metrics.iter().zip(expected) {
            assert_eq!(metric.name, name);
            assert!((metric.value / value - 1.0).abs() < 0.01, "{metric:?}");
        }
    }
}
