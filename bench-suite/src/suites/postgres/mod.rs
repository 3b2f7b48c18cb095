//! The SQL workloads of the proposed patches, on a real PostgreSQL without those patches.

mod cluster;
mod inserts;
mod joins;
mod locks;
mod preload;

use self::cluster::{Cluster, Programs};
use crate::harness::{Lazy, Plan, Suite};

/// The suite.
pub const SUITE: Suite =
    Suite::new("postgres", "whether each proposal's symptom shows on this machine", declare)
        .only_on_request();

/// Each run takes seconds, so there is time for no more at any size.
const ROUNDS: usize = 2;

fn declare(plan: &mut Plan) {
    let found = Programs::find().and_then(|programs| Some((programs.version().ok()?, programs)));
    let Some((version, programs)) = found else {
        return plan.missing_peer("postgres", "sudo apt-get install postgresql libpq-dev");
    };
    plan.peer("postgres", version, "on tmpfs, synchronous_commit off, through a Unix socket");
    plan.note(
        "These times include SQL, and the clients share the cores with the server, so they cannot \
         be set beside our arms. The buffer table's proposal has no SQL workload.",
    );
    let [cluster, large_buffers] = ["16MB", "256MB"].map(|wal_buffers| {
        let programs = programs.clone();
        Lazy::new(move |run| Cluster::start(&programs, wal_buffers, run))
    });
    inserts::declare(plan, &cluster, &large_buffers);
    locks::declare(plan, &cluster);
    joins::declare(plan, &cluster);
    for case in &mut plan.cases {
        case.rounds(ROUNDS);
    }
}
