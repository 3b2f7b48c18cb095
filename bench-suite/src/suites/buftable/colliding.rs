//! Dropping all pages of a pool whose keys collide: the worst case that the proposal's review asked
//! for, because the patch searches a chain while it holds the frame's header spinlock.

use std::hint::spin_loop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

use anyhow::{Result, ensure};
use buftable::KeyHasher;
use buftable::RandomHasher;
use buftable::reference::Arm;

use super::input::{Input, Tag, fill, options};
use super::settings::ARMS;
use crate::harness::{Latencies, Lazy, Plan, Sample, time};

pub fn declare(plan: &mut Plan) {
    let frames = plan.size().pick(1 << 13, 1 << 15, 1 << 17);
    let input = Lazy::new(move |_| Ok(Input::new(frames)));
    for &group in plan.size().pick::<&[u32]>(&[256], &[1, 256], &[1, 16, 256, 1024]) {
        let input = input.clone();
        let case = plan.case(format!("drop-colliding-{group}/t1"));
        case.about(format!("drop every page; keys share a whole hash in groups of {group}"))
            .arms(ARMS, move |&arm, run| drop_all(arm, input.get(run)?, group));
        if group == 256 {
            case.note(
                "header_held is how long a frame's spinlock is held, one reading of the clock \
                 included. Only patched searches the table under it.",
            );
        }
    }
}

/// A frame's header spinlock. Nobody contends for it here, so the time that it is held is all its
/// holder's own.
#[derive(Default)]
struct Header(AtomicBool);

impl Header {
    fn hold<T>(&self, held: Option<&mut Latencies>, work: impl FnOnce() -> T) -> T {
        while self.0.swap(true, Acquire) {
            spin_loop();
        }
        let start = held.is_some().then(Instant::now);
        let result = work();
        held.into_iter().zip(start).for_each(|(held, start)| held.record(start.elapsed()));
        self.0.store(false, Release);
        result
    }
}

fn drop_all(arm: Option<Arm>, input: &Input, group: u32) -> Result<Sample> {
    let random = RandomHasher::default();
    let hasher = move |&[.., block]: &Tag| random.hash(&(block / group));
    let table = options(input.frames, arm).hasher(hasher).build()?;
    let headers: Vec<Header> = (0..input.frames).map(|_| Header::default()).collect();

    let drop_each = |mut held: Option<&mut Latencies>| {
        for (tag, frame) in &input.visited {
            let (header, held) = (&headers[frame.get() as usize], held.as_deref_mut());
            let remove = || table.remove(tag, *frame);
            let removed = match arm {
                // Its elements belong to no frame, so the frame can be reused at once.
                Some(Arm::Baseline) => header.hold(held, || true) && remove(),
                Some(Arm::Patched) => header.hold(held, remove),
                // Claim the frame, unmap it, free it.
                _ => header.hold(held, || true) && remove() && header.hold(None, || true),
            };
            ensure!(removed, "frame {frame} was not mapped");
        }
        Ok(())
    };

    fill(&table, &input.loaded)?;
    let elapsed = time(|| drop_each(None))?.elapsed;
    let mut held = Latencies::new();
    fill(&table, &input.loaded)?;
    drop_each(Some(&mut held))?;
    ensure!(table.is_empty(), "{} pages are left", table.len());
    Ok(Sample::rate(input.visited.len(), elapsed).latencies("header_held", &held))
}
