//! The cases of the `buftable` crate: the table alone, with no pages behind it.

mod colliding;
mod input;
mod limit;
mod operations;
mod peer;
mod pinning;
mod resizing;
mod settings;

use std::cell::RefCell;

use buftable::reference::Arm;

pub use self::input::Tag;
use self::input::{Input, Table};
pub use self::operations::Calls;
use self::operations::Operation;
pub use self::peer::{Map, Workload};
use self::pinning::Headers;
use self::settings::{ARMS, POOLS, Pool};
use crate::harness::{Case, Lazy, Limit, Patch, Plan, Sample, Size, Suite};

/// The suite without peers.
pub const SUITE: Suite =
    Suite::new("buftable", "the map from page to frame", |plan| declare_with(plan, &|_, _| {}));

type Hits = fn(&Table, &Input, usize) -> anyhow::Result<Sample>;

const OTHER_LOOKUPS: [(&str, Hits); 2] =
    [("tuned:hint", operations::hinted_hits), ("tuned:batch", operations::batched_hits)];

/// One arm's table, which every run finds and leaves with all of the input's pages mapped.
#[derive(Clone)]
struct Subject {
    input: Lazy<Input>,
    table: Lazy<RefCell<Table>>,
}

impl Subject {
    fn new(input: &Lazy<Input>, arm: Option<Arm>) -> Self {
        let source = input.clone();
        let table = Lazy::new(move |run| Ok(RefCell::new(source.get(run)?.filled_table(arm)?)));
        Self { input: input.clone(), table }
    }
}

/// Adds arms to the case of one operation.
pub type Peers<'a> = &'a dyn Fn(&mut Case, &Workload);

/// Declares the suite's cases.
pub fn declare_with(plan: &mut Plan, peers: Peers<'_>) {
    plan.note(
        "Keys are 20-byte tags in random order, and 80% of the frames are mapped. The bare cases \
         leave out hashing and locking, as the proposal's own benchmark does; tuned keeps its \
         lock, which is part of a bucket. Without --full, a run at 16 GB visits a random quarter of the pages.",
    );
    plan.note(
        "tuned:hint leaves comparing the key to the pool, which does so anyway after pinning the \
         frame. tuned:batch looks up 256 keys a call. limit:hashbrown has no synchronisation.",
    );
    let ops = plan.size().pick(200_000, 420_000, 1_700_000);
    for pool in &POOLS[..plan.size().pick(2, 3, 3)] {
        let frames = pool.frames;
        let input = Lazy::new(move |_| Ok(Input::new(frames)));
        let subjects = ARMS.map(|(name, arm)| (name, Subject::new(&input, arm)));
        declare_operations(plan, pool, &subjects, ops, peers);
        declare_pinning(plan, pool, &subjects, ops, peers);
        declare_replacing(plan, pool, &subjects, ops);
    }
    declare_memory(plan);
    colliding::declare(plan);
    resizing::declare(plan);
}

/// Lookups and replacements run on several threads at one size, or with `--full` at all.
fn thread_counts(plan: &Plan, pool: &Pool) -> Vec<usize> {
    match (plan.size(), pool.name) {
        (Size::Full, _) => plan.threads(&[1, 2, 16]),
        (Size::Quick, _) | (_, "4gb") => plan.threads(&[1, 2]),
        _ => vec![1],
    }
}

fn declare_operations(
    plan: &mut Plan,
    pool: &Pool,
    subjects: &[(&str, Subject); 3],
    ops: usize,
    peers: Peers<'_>,
) {
    for (index, operation) in Operation::ALL.into_iter().enumerate() {
        let name = format!("{}-{}", operation.name(), pool.name);
        let counts = if operation == Operation::Hit { thread_counts(plan, pool) } else { vec![1] };
        for threads in counts {
            let case = plan.case(format!("{name}/t{threads}"));
            let input = subjects[0].1.input.clone();
            let workload = Workload { input, operation, ops, threads, headers: None };
            add_arms(case.about(operation.about()), subjects, &workload, peers);
            if threads > 1 {
                continue;
            }
            if let Some(ratio) = pool.in_text[index] {
                case.proposal("patched", ratio, "in its text; method not given");
                if (operation, pool.name) == (Operation::Hit, "4gb") {
                    let change = "flat arrays in place of a general hash table";
                    case.stands_for(Patch::new("Buffer table", change, ratio));
                }
            }
            if operation == Operation::Hit {
                let [.., (_, tuned)] = subjects.clone();
                case.arms(OTHER_LOOKUPS, move |hits, run| {
                    hits(&tuned.table.get(run)?.borrow(), tuned.input.get(run)?, ops)
                });
            }
        }
        plan.case(format!("bare-{name}/t1"))
            .about("the same, without hashing and locking")
            .proposal("patched", pool.in_benchmark[index], "its own benchmark of the table alone")
            .arms(subjects.clone(), move |subject, run| {
                let (input, table) = (subject.input.get(run)?, subject.table.get(run)?);
                operation.bare(&mut table.borrow_mut(), input, ops)
            });
    }
}

fn declare_pinning(
    plan: &mut Plan,
    pool: &Pool,
    subjects: &[(&str, Subject); 3],
    ops: usize,
    peers: Peers<'_>,
) {
    let (input, source) = (&subjects[0].1.input, subjects[0].1.input.clone());
    let headers = Lazy::new(move |run| Ok(Headers::new(source.get(run)?)));
    for threads in thread_counts(plan, pool) {
        let (input, headers) = (input.clone(), Some(headers.clone()));
        let workload = Workload { input, operation: Operation::Hit, ops, threads, headers };
        let case = plan.case(format!("pin-{}/t{threads}", pool.name));
        case.about("find a page's frame, pin its header, check its page, unpin");
        add_arms(case, subjects, &workload, peers);
    }
}

fn add_arms(
    case: &mut Case,
    subjects: &[(&str, Subject); 3],
    workload: &Workload,
    peers: Peers<'_>,
) {
    let ours = workload.clone();
    let shows_size =
        ours.threads == 1 && ours.operation == Operation::Hit && ours.headers.is_none();
    case.arms(subjects.clone(), move |subject, run| {
        let table = &*subject.table.get(run)?.borrow();
        let sample = ours.run(|| table, run)?;
        Ok(if shows_size { operations::with_size(sample, table) } else { sample })
    });
    case.arm("limit:hashbrown", limit::arm(workload));
    peers(case, workload);
}

fn declare_replacing(plan: &mut Plan, pool: &Pool, subjects: &[(&str, Subject); 3], ops: usize) {
    for threads in thread_counts(plan, pool) {
        plan.case(format!("replace-{}/t{threads}", pool.name))
            .about("an eviction: miss, remove a frame's page, insert the new one")
            .arms(subjects.clone(), move |subject, run| {
                let (input, table) = (subject.input.get(run)?, subject.table.get(run)?);
                operations::replace(&table.borrow(), input, ops / 3, threads)
            });
    }
}

fn declare_memory(plan: &mut Plan) {
    let input = Lazy::new(|_| Ok(Input::new(1 << 14)));
    plan.case("memory-128mb")
        .about("the table's size, locks included")
        .only_counts()
        .proposal_for("bytes_per_frame", "patched", 458_752.0 / 926_000.0, "in its review")
        .arms(ARMS, move |&arm, run| {
            Ok(operations::with_size(Sample::new(), &input.get(run)?.filled_table(arm)?))
        })
        .bound("patched", "bytes_per_frame", Limit::ShareOf("baseline", 0.55));
}
