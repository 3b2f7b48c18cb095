//! The SQL workloads of the proposed patches, on a real PostgreSQL without those patches.

mod cluster;
mod inserts;
mod joins;
mod locks;

use self::cluster::{Cluster, Programs};
use crate::harness::{Lazy, Plan, Suite};

/// The suite.
pub const SUITE: Suite =
    Suite::new("postgres", "whether each proposal's symptom shows on this machine", declare)
        .only_on_request();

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
    let cluster = Lazy::new(move |run| Cluster::start(&programs, run));
    inserts::declare(plan, &cluster);
    locks::declare(plan, &cluster);
    joins::declare(plan, &cluster);
}
