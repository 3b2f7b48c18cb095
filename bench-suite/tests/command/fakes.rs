//! Suites that return fixed figures, and tell on standard error what they do.

use std::cell::Cell;
use std::fs;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use dbparts_bench::harness::{Lazy, Limit, Patch, Plan, Run, Sample, Suite, on_threads, time};

pub const SUITES: &[Suite] = &[
    Suite::new("steady", "fixed figures", steady),
    Suite::new("shared", "lazy input", shared),
    Suite::new("words", "the user's keys", words).taking_keys(),
    Suite::new("trouble", "arms that go wrong", trouble),
    Suite::new("rivals", "other projects", |_| {}).with_peers(rivals).only_on_request(),
    Suite::new("turns", "cases that are compared", turns).only_on_request(),
    Suite::new("absent", "a server that is not there", absent).only_on_request(),
    Suite::new("answers", "rows of the summary", answers).only_on_request(),
    Suite::new("defeats", "many losses", defeats).only_on_request(),
    Suite::new("counts", "counts with bounds", counts).only_on_request(),
    Suite::new("machine", "what an arm is given", machine).only_on_request(),
];

fn rate(ops: usize) -> Sample {
    Sample::rate(ops, Duration::from_secs(1))
}

fn steady(plan: &mut Plan) {
    let scale = plan.size().pick(1, 10, 100);
    for threads in plan.threads(&[1, 16]) {
        // With the control, this arm runs twice a round: 25% apart.
        let mut baseline = [1000, 1250].into_iter().cycle();
        plan.case(format!("insert/t{threads}"))
            .about("a description that is long enough to need a second line ".repeat(2))
            .arm("baseline", move |_| {
                Ok(rate(baseline.next().unwrap() * scale).lower("log_bytes", 4096.0))
            })
            .arms([("patched", 1100), ("tuned", 5000)], move |&ops, _| {
                Ok(rate(ops * scale).lower("log_bytes", ops as f64))
            })
            .proposal("patched", 1.4, "64 clients");
    }
    plan.case("order/t1").rounds(4).arms([("tuned", "tuned"), ("limit:io", "io")], |name, _| {
        eprintln!("event: {name}");
        Ok(rate(100 * name.len()))
    });
    plan.note("a remark on the suite");
}

fn rivals(plan: &mut Plan) {
    plan.peer("near", "1.2", "synced");
    plan.missing_peer("far", "get far");
    let arms = [("tuned", 10), ("peer:near:slow", 2), ("peer:near:fast", 5), ("peer:near:fair", 4)];
    plan.case("race").arms(arms, |&ops, _| Ok(rate(ops)));
}

/// On a machine whose speed doubles after every second run.
fn turns(plan: &mut Plan) {
    let runs = Rc::new(Cell::new(0));
    let arm = |name: &'static str, ops: usize| {
        let runs = Rc::clone(&runs);
        move |_: &Run| {
            eprintln!("event: {name}");
            Ok(rate(ops << (runs.replace(runs.get() + 1) / 2)))
        }
    };
    plan.case("one").arm("tuned", arm("one", 10));
    plan.case("apart").rounds(1).arm("tuned", arm("apart", 1));
    plan.case("two").beside("one").arm("tuned", arm("two", 20));
    plan.case("wrong").beside("one").arm("tuned", |_| bail!("found 1 of 2"));
}

fn answers(plan: &mut Plan) {
    let mut case = |name: &str, arms: &[(&str, usize)], patch: Option<Patch>| {
        let case = plan.case(name).arms(arms.to_vec(), |&ops, _| Ok(rate(ops)));
        patch.map(|patch| case.stands_for(patch));
    };
    let first = Patch::new("First", "does less", 1.4);
    case("first", &[("baseline", 10), ("patched", 20), ("tuned", 30)], Some(first));
    let second = Patch::new("Second", "builds on the first", 1.04).between("half", "patched");
    case(
        "second",
        &[("baseline", 1), ("half", 100), ("patched", 101), ("tuned", 50)],
        Some(second),
    );
    let won = [("baseline", 5), ("patched", 4), ("tuned", 160), ("peer:near", 10), ("peer:far", 5)];
    case("won", &won, None);
    case("lost", &[("tuned", 10), ("peer:near", 40), ("peer:far", 20), ("limit:io", 99)], None);
}

fn defeats(plan: &mut Plan) {
    plan.case("slight")
        .arms([("baseline", 100), ("patched", 109), ("tuned", 101)], |&ops, _| Ok(rate(ops)))
        .stands_for(Patch::new("Slight", "little", 1.1));
    for by in (5..=50).step_by(5) {
        plan.case(format!("by-{by}"))
            .arms([("baseline", 100), ("tuned", 100 - by)], |&ops, _| Ok(rate(ops)));
    }
}

fn counts(plan: &mut Plan) {
    for (name, metric, limit) in [
        ("kept", "latches", Limit::ShareOf("baseline", 0.6)),
        ("share", "latches", Limit::ShareOf("baseline", 0.5)),
        ("most", "latches", Limit::AtMost(59.0)),
        ("misnamed", "locks", Limit::AtMost(99.0)),
    ] {
        plan.case(name)
            .arms([("baseline", 100.0), ("patched", 60.0)], |&n, _| {
                Ok(Sample::new().lower("latches", n))
            })
            .bound("patched", metric, limit);
    }
}

fn machine(plan: &mut Plan) {
    let cores = |_: &Run| {
        // As a store's own thread would find them.
        let cores = std::thread::spawn(std::thread::available_parallelism).join().unwrap()?;
        Ok(Sample::new().neutral("cores", cores.get() as f64))
    };
    plan.case("cores/t1").arm("tuned", cores);
    plan.case("cores/t4096").arm("tuned", cores);
    plan.case("cores/beside/t1").on_all_cores().arm("tuned", cores);
    plan.case("huge-pages").arm("tuned", |_| {
        let are_allowed = fs::read_to_string("/proc/self/status")?.contains("THP_enabled:\t1");
        Ok(Sample::new().neutral("allowed", are_allowed.into()))
    });
    plan.case("work").arm("tuned", |_| {
        let sum = || Ok((0..1_000_000u64).map(std::hint::black_box).sum::<u64>());
        Ok(Sample::rate(1, time(sum)?.elapsed))
    });
}

fn absent(plan: &mut Plan) {
    plan.missing_peer("server", "get server");
}

struct Input;

impl Drop for Input {
    fn drop(&mut self) {
        eprintln!("event: freed");
    }
}

fn shared(plan: &mut Plan) {
    let input = Lazy::new(|_| {
        eprintln!("event: built");
        Ok(Input)
    });
    for name in ["first", "second"] {
        let arms = [("baseline", input.clone()), ("tuned", input.clone())];
        plan.case(name).arms(arms, |input, run| input.get(run).map(|_| rate(1)));
    }
    plan.case("last").rounds(1).arm("tuned", |_| {
        eprintln!("event: last");
        Ok(rate(1))
    });
}

fn words(plan: &mut Plan) {
    let bytes = plan.keys().map_or(0, |keys| keys.iter().map(<[u8]>::len).sum());
    plan.case("length").arm("tuned", move |_| Ok(Sample::new().neutral("key_bytes", bytes as f64)));
}

fn trouble(plan: &mut Plan) {
    plan.case("wrong").arm("baseline", |_| Ok(rate(1))).arm("tuned", |_| bail!("found 1 of 2"));
    plan.case("instant").arm("tuned", |_| Ok(Sample::rate(1, Duration::ZERO)));
    plan.case("litter").arm("tuned", |run| litter(run).map(|()| rate(1)));
    plan.case("panic").arm("tuned", |run| litter(run).map(|()| panic!("a bug")));
    plan.case("endless").arm("tuned", |run| {
        litter(run)?;
        let dir = run.tmpfs_dir()?;
        eprintln!("event: writing");
        on_threads(2, |worker| {
            worker
                .timed(|| (0..).try_for_each(|n| fs::write(dir.join((n % 50).to_string()), "x")))?;
            Ok(())
        })?;
        Ok(rate(1))
    });
}

/// Leaves a file in both kinds of directory, and never drops them.
fn litter(run: &Run) -> Result<()> {
    for dir in [run.tmpfs_dir()?, run.disk_dir()?] {
        fs::write(dir.join("file"), "x")?;
        eprintln!("scratch: {}", dir.parent().unwrap().display());
        std::mem::forget(dir);
    }
    Ok(())
}
