//! All the crates together: an engine that enters TPC-H orders, and then joins them to their lines.

mod database;
mod heap;
mod input;
mod parts;
mod workload;

use self::input::Input;
use self::parts::Parts;
use crate::harness::{Lazy, Plan, Size, Suite};

/// The suite.
pub const SUITE: Suite = Suite::new("engine", "order entry across all the crates", declare);

fn declare(plan: &mut Plan) {
    let size = plan.size();
    let scale = size.pick(0.001, 0.01, 0.05);
    let input = Lazy::new(move |_| Ok(Input::generate(scale)));
    for threads in plan.threads(size.pick::<&[usize]>(&[16], &[1, 16], &[1, 16, 64])) {
        let mut arms = Parts::uniform();
        arms.push(Parts::without_locks());
        if threads > 1 {
            arms.extend(Parts::one_tuned());
        }
        if threads > 1 && size == Size::Full {
            arms.extend(Parts::one_patched());
        }
        let input = input.clone();
        plan.case(format!("orders/t{threads}"))
            .about(format!("the orders and lines of TPC-H at scale {scale}, into an empty store"))
            .arms(arms, move |&parts, run| workload::run(parts, input.get(run)?, threads, run));
    }
    plan.note(
        "An op is a transaction. It locks four relations and two rows, then commits an order or a \
         line with two index entries as one change: on tmpfs, Buffered, all in the cache, timed \
         through a checkpoint. Afterwards both tables are read and joined; only join_ns and \
         end_to_end_ns include that. Latencies are of whole transactions, one in 7.",
    );
    plan.note(
        "baseline:tuned-X is the baseline with the one crate X switched. No patch was proposed for \
         the log, so patched has the baseline's. The pool and the store are the same on all arms. \
         Switching hashjoin changes no transaction, so its throughput is a second look at the noise. \
         limit:no-locks is tuned without any locks, so nearly all its work is the same on every arm.",
    );
    plan.note(
        "The pool's lookup cache would hide the buffer table, so it is off with the baseline's and \
         the patched table. It is on with the tuned table, as a user gets it, and so the gain of \
         baseline:tuned-buftable includes the cache's.",
    );
}
