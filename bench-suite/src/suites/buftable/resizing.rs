//! Resizing beside a thread that uses the table. The reference tables cannot be resized.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::input::{Input, Table, fill, options};
use super::settings::POOLS;
use crate::harness::{Latencies, Lazy, Plan, Sample, on_threads};

pub fn declare(plan: &mut Plan) {
    for pool in &POOLS[..plan.size().pick(1, 3, 3)] {
        let frames = pool.frames;
        let input = Lazy::new(move |_| Ok(Input::new(frames)));
        plan.case(format!("resize-{}", pool.name))
            .about("double the pool and halve it, while a second thread finds, removes and inserts")
            .arm("tuned", move |run| double_and_halve(input.get(run)?));
    }
}

fn double_and_halve(input: &Input) -> Result<Sample> {
    let table = options(input.frames, None).frames_max(2 * input.frames).build()?;
    fill(&table, &input.loaded)?;
    // Relaxed: it only ends a loop.
    let resized = AtomicBool::new(false);
    let timed = on_threads(2, |worker| {
        let mut latencies = Latencies::new();
        if worker.index() == 0 {
            worker.timed(|| {
                let outcome =
                    table.resize(2 * input.frames).and_then(|()| table.resize(input.frames));
                resized.store(true, Relaxed);
                outcome
            })?;
        } else {
            worker.timed(|| reload_until(&resized, &table, input, &mut latencies))?;
        }
        Ok(latencies)
    })?;
    ensure!(table.len() == input.loaded.len(), "the resize lost pages");
    let sample = Sample::new().lower("resize_ns", timed.elapsed.wall.as_nanos() as f64);
    Ok(sample.latencies("calls", &timed.output.into_iter().sum()))
}

fn reload_until(
    done: &AtomicBool,
    table: &Table,
    input: &Input,
    latencies: &mut Latencies,
) -> Result<()> {
    for (tag, frame) in input.visited.iter().cycle() {
        let start = Instant::now();
        let right = table.lookup(tag) == Some(*frame)
            && table.remove(tag, *frame)
            && table.insert(tag, *frame) == Ok(None);
        latencies.record(start.elapsed());
        ensure!(right, "frame {frame} was lost during a resize");
        if done.load(Relaxed) {
            break;
        }
    }
    Ok(())
}
