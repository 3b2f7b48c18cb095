//! The SQL workloads of the proposed patches, on real PostgreSQL: on one installation to see their
//! symptoms, or on two to compare those.

mod cluster;
mod comparison;
mod inserts;
mod joins;
mod locks;
mod preload;
mod programs;

use self::cluster::{Cluster, LARGE_BUFFERS, SETUP, USUAL_BUFFERS};
use self::programs::Programs;
use crate::harness::{Plan, Suite};

/// The suite.
pub const SUITE: Suite = Suite::new("postgres", "the proposals' workloads in SQL", declare)
    .only_on_request()
    .taking_installations();

fn declare(plan: &mut Plan) {
    match plan.installations() {
        Some(dirs) => comparison::declare(plan, &dirs).unwrap_or_else(|error| plan.refuse(error)),
        None => declare_symptoms(plan),
    }
    // The number in a name is that of the clients, and the server has processes besides.
    plan.cases.iter_mut().for_each(|case| _ = case.on_all_cores());
}

fn declare_symptoms(plan: &mut Plan) {
    let found = Programs::find().and_then(|programs| Some((programs.version().ok()?, programs)));
    let Some((version, programs)) = found else {
        return plan.missing_peer("postgres", "sudo apt-get install postgresql libpq-dev");
    };
    plan.peer("postgres", version, SETUP);
    plan.note(
        "These times include SQL, and the clients share the cores with the server, so they cannot \
         be set beside our arms. The buffer table's proposal has no SQL workload.",
    );
    let [cluster, large_buffers] = [USUAL_BUFFERS, LARGE_BUFFERS]
        .map(|wal_buffers| Cluster::lazy(&programs, &programs, wal_buffers));
    inserts::declare(plan, &cluster, &large_buffers);
    locks::declare(plan, &cluster);
    joins::declare(plan, &cluster);
}
