//! Whole joins, Arrow in and out: build, probe, count the rows and sum each side's payloads.

use std::sync::Mutex;

use anyhow::{Result, ensure};
use hashjoin::arrow::JoinSpec;
use hashjoin::arrow::arrow_array::RecordBatch;
use hashjoin::{JoinOptions, Side, Stats};

use super::cases::{ARMS, TABLE_ROW_BYTES, long_case};
use super::inputs::{Answer, Inputs, KeyKind, Payload, Shape, total};
use super::peer::{Peers, Workload};
use crate::harness::{Case, Keys, Lazy, Plan, Sample, Size, time, wake_memory};

const SPARSE: Shape = Shape {
    kind: KeyKind::Sparse,
    keys: 3_000_000,
    rows_per_key: 1,
    probe_rows: 12_000_000,
    hit_percent: 100,
    is_skewed: false,
    payload: Payload::Narrow,
};

const SHAPES: [(&str, &str, Shape, &[usize]); 10] = [
    ("sparse", "3M unique random keys, 12M probes that all hit", SPARSE, &[1, 2]),
    ("selective", "the same, but a tenth hit", Shape { hit_percent: 10, ..SPARSE }, &[1]),
    ("dense", "the keys 0 to 3M, 12M probes", Shape { kind: KeyKind::Dense, ..SPARSE }, &[1]),
    (
        "duplicates",
        "300K keys of 10 rows each, 3M probes",
        Shape { keys: 300_000, rows_per_key: 10, probe_rows: 3_000_000, ..SPARSE },
        &[1],
    ),
    ("small", "60K keys, 12M probes", Shape { keys: 60_000, ..SPARSE }, &[1]),
    (
        "strings",
        "3M keys of 16 to 24 bytes, 6M probes",
        Shape { kind: KeyKind::Text, probe_rows: 6_000_000, ..SPARSE },
        &[1, 2],
    ),
    (
        "wide",
        "sparse, returning 8 columns a side, 2 of them strings",
        Shape { payload: Payload::Wide, ..SPARSE },
        &[2],
    ),
    ("composite", "sparse, on two 64-bit keys", Shape { kind: KeyKind::Pair, ..SPARSE }, &[2]),
    (
        "long-strings",
        "sparse, on keys of 40 to 120 bytes",
        Shape { kind: KeyKind::LongText, ..SPARSE },
        &[2],
    ),
    ("skew", "sparse, with probes by Zipf's law", Shape { is_skewed: true, ..SPARSE }, &[2]),
];

pub fn declare(plan: &mut Plan, peers: Peers<'_>) {
    let size = plan.size();
    let inputs = |shape: Shape, divisor: usize| {
        let shape =
            Shape { keys: shape.keys / divisor, probe_rows: shape.probe_rows / divisor, ..shape };
        Lazy::new(move |_| Inputs::generate(shape))
    };
    // At full size the chained arms take seconds a run, so by default they get a case of their own.
    let arms = if size == Size::Default { &ARMS[2..] } else { &ARMS[..] };
    if size == Size::Default {
        join_case(plan, "end-to-end", 1, &ARMS, inputs(SPARSE, 6))
            .about("what the build is worth in a whole join: 500K keys, 2M probes");
    }
    for (name, about, shape, threads) in SHAPES {
        let inputs = inputs(shape, size.pick(100, 1, 1));
        for threads in plan.threads(threads) {
            let case = join_case(plan, name, threads, arms, inputs.clone()).about(about);
            peers(case, &Workload { inputs: inputs.clone(), threads });
        }
        if name == "sparse" {
            declare_spill(plan, &inputs);
        }
    }
}

pub fn declare_own_keys(plan: &mut Plan, keys: Keys, peers: Peers<'_>) {
    let inputs = Lazy::new(move |_| Inputs::from_keys(&keys));
    for threads in plan.threads(&[1, 2]) {
        let case = join_case(plan, "keys", threads, &ARMS, inputs.clone())
            .about("build on every line, and probe with each distinct key");
        peers(case, &Workload { inputs: inputs.clone(), threads });
    }
}

fn join_case<'a>(
    plan: &'a mut Plan,
    name: &str,
    threads: usize,
    arms: &[(&str, hashjoin::reference::Arm)],
    inputs: Lazy<Inputs>,
) -> &'a mut Case {
    long_case(plan, &format!("{name}/t{threads}")).arms(arms.to_vec(), move |&arm, run| {
        Ok(measure(inputs.get(run)?, JoinOptions::new().reference(arm).threads(threads))?.0)
    })
}

fn declare_spill(plan: &mut Plan, inputs: &Lazy<Inputs>) {
    let (unbounded, sized, bounded) = (inputs.clone(), inputs.clone(), inputs.clone());
    let needed =
        Lazy::new(move |run| Ok(measure(sized.get(run)?, JoinOptions::new())?.1.peak_memory_bytes));
    long_case(plan, "spill/t1")
        .about("sparse, in an eighth of the memory that it needs, spilling to tmpfs")
        .beside("sparse/t1")
        .arm("limit:memory", move |run| Ok(measure(unbounded.get(run)?, JoinOptions::new())?.0))
        .arm("tuned", move |run| {
            let (dir, budget) = (run.tmpfs_dir()?, (needed.get(run)? / 8).max(256 << 10));
            let options = JoinOptions::new().budget_bytes(budget).spill_dir(&*dir);
            let (sample, stats) = measure(bounded.get(run)?, options)?;
            ensure!(stats.spilled_bytes > 0, "the join did not spill");
            ensure!(stats.peak_memory_bytes <= budget, "the join overran its budget");
            Ok(sample.lower("spilled_bytes", stats.spilled_bytes as f64))
        });
}

fn measure(inputs: &Inputs, options: JoinOptions) -> Result<(Sample, Stats)> {
    let answer = Mutex::new(Answer::default());
    let sink = |batch: RecordBatch| {
        let (build, probe) = batch.columns().split_at(batch.num_columns() / 2);
        let sums = [build, probe].map(|columns| columns.iter().map(total).sum());
        answer.lock().expect("no holder panics").add(batch.num_rows() as i64, sums);
        anyhow::Ok(())
    };
    wake_memory(inputs.build.iter().map(|batch| batch.num_rows() * TABLE_ROW_BYTES).sum())?;
    let timed = time(|| {
        let spec = JoinSpec::new(inputs.build[0].schema(), inputs.probe[0].schema());
        let spec = (0..inputs.key_columns).fold(spec, |spec, key| spec.on(key, key));
        let payloads =
            |side| (inputs.key_columns..inputs.build[0].num_columns()).map(move |at| (side, at));
        let join = spec.select(payloads(Side::Left).chain(payloads(Side::Right))).plan(options)?;
        join.run(inputs.build.iter().cloned().map(Ok), inputs.probe.iter().cloned().map(Ok), sink)
    })?;
    let answer = answer.into_inner()?;
    ensure!(answer == inputs.answer, "got {answer:?} in place of {:?}", inputs.answer);
    let peak_bytes = timed.output.peak_memory_bytes as f64;
    Ok((Sample::rate(inputs.rows(), timed.elapsed).lower("peak_bytes", peak_bytes), timed.output))
}
