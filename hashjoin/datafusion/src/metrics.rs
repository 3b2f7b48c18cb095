//! What `EXPLAIN ANALYZE` shows, and the clock that makes a busy task yield.

use std::time::{Duration, Instant};

use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricCategory, Time,
};

/// How long a task works before it lets others run.
const SLICE: Duration = Duration::from_millis(2);

/// Of one partition. The names are the stock operator's, and those of DataFusion's other spills.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub baseline: BaselineMetrics,
    pub build_input_rows: Count,
    pub input_rows: Count,
    pub build_mem_used: Gauge,
    pub spill_count: Count,
    pub spilled_bytes: Count,
    build_time: Time,
    join_time: Time,
}

impl Metrics {
    pub fn new(set: &ExecutionPlanMetricsSet, partition: usize) -> Self {
        let metric = || MetricBuilder::new(set);
        let rows = |name| metric().with_category(MetricCategory::Rows).counter(name, partition);
        let bytes = |name| metric().with_category(MetricCategory::Bytes).gauge(name, partition);
        Self {
            baseline: BaselineMetrics::new(set, partition),
            build_input_rows: rows("build_input_rows"),
            input_rows: rows("input_rows"),
            build_mem_used: bytes("build_mem_used"),
            spill_count: metric().spill_count(partition),
            spilled_bytes: metric().spilled_bytes(partition),
            build_time: metric().subset_time("build_time", partition),
            join_time: metric().subset_time("join_time", partition),
        }
    }

    pub fn build_clock(&self) -> Clock {
        self.clock(&self.build_time)
    }

    pub fn join_clock(&self) -> Clock {
        self.clock(&self.join_time)
    }

    fn clock(&self, phase: &Time) -> Clock {
        let times = [phase.clone(), self.baseline.elapsed_compute().clone()];
        Clock { times, since_yield: Duration::ZERO }
    }
}

/// Times the steps of one phase.
#[derive(Debug)]
pub struct Clock {
    times: [Time; 2],
    since_yield: Duration,
}

impl Clock {
    /// Does `work`, after yielding if the steps before it have used up a slice.
    pub async fn step<T>(&mut self, work: impl FnOnce() -> T) -> T {
        if self.since_yield >= SLICE {
            self.since_yield = Duration::ZERO;
            tokio::task::yield_now().await;
        }
        let start = Instant::now();
        let output = work();
        let elapsed = start.elapsed();
        self.times.iter().for_each(|time| time.add_duration(elapsed));
        self.since_yield += elapsed;
        output
    }
}
