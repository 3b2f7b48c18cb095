//! Transactions and snapshots of `hashidx`.
//!
//! The stores are the [`Engine`](super::hashidx::Engine)s of the `hashidx` suite that are also
//! [`Transactional`].

mod accounts;
mod contender;
mod engine;
mod load;
mod ours;
mod reads;
mod totals;
mod transfers;
mod work;

use std::time::Duration;

pub use accounts::{Posting, Transfer};
pub use contender::Contender;
pub use engine::{Snapshot, Transactional};
pub use work::Work;

use self::work::Inputs;
use super::hashidx::{Ours, Preload, Rows};
use super::rows::cached_small_rows;
use crate::harness::{Case, Plan, Size, Suite};

/// The suite without peers.
pub const SUITE: Suite =
    Suite::new("txn", "transactions and snapshots of hashidx", |plan| declare_with(plan, &[]));

/// The peers' loads are too long for the five rounds of `--full`.
const ROUNDS_MAX: usize = 3;

/// Declares the suite's cases. Each of `peers` joins those whose work it was entered for.
pub fn declare_with(plan: &mut Plan, peers: &[Contender]) {
    plan.note(
        "A transfer reads two random accounts and writes both, serializably; a retry takes time, \
         and is no op. Unless a case says otherwise: random 8-byte keys and values, all in the \
         cache, on tmpfs, and no commit syncs. Every arm transfers for the same time. A case that \
         writes ends, on the clock, with its data synced in its final files. cpu_per_op_ns counts \
         all threads, a scanning one too. Only --full has every case at its full size.",
    );
    let size = plan.size();
    let preload = |count| Preload::new(Rows::Random, count, 0);
    let inputs = Inputs {
        accounts: preload(size.pick(10_000, 1_000_000, 1_000_000)),
        duration: Duration::from_millis(size.pick(20, 400, 3000)),
        looked_up: preload(size.pick(20_000, 2_000_000, 2_000_000)),
        lookups: size.pick(40_000, 1_000_000, 4_000_000),
        loaded: cached_small_rows(size),
    };
    let contenders = [&[Contender::new("tuned", Ours::default())], peers].concat();
    let mut cases = Cases { plan, contenders, inputs };
    cases.transfers();
    cases.reads();
    cases.load();
}

struct Cases<'a> {
    plan: &'a mut Plan,
    contenders: Vec<Contender>,
    inputs: Inputs,
}

impl Cases<'_> {
    fn transfers(&mut self) {
        let Inputs { ref accounts, duration, .. } = self.inputs;
        let about = format!("among {} accounts, for {duration:?}", accounts.count);
        for threads in self.plan.threads(&[1, 2, 16]) {
            self.case("transfer", Work::Transfer, threads, &about);
        }
        for threads in self.plan.threads(&[1]) {
            let about = "transfer, while another thread scans snapshots back to back";
            self.case("beside-scan", Work::BesideScan, threads, about)
                .on_all_cores()
                .beside(&format!("transfer/t{threads}"));
        }
        for threads in self.plan.threads(&[64]) {
            let about = "Sync, on the disk; every commit timed";
            self.case("transfer-sync", Work::TransferSync, threads, about);
        }
    }

    fn reads(&mut self) {
        let about = format!("random hits in {} rows", self.inputs.looked_up.count);
        for threads in self.plan.threads(&[1]) {
            self.case("get", Work::Get, threads, &about);
            self.case("snapshot-get", Work::SnapshotGet, threads, "the same, through a snapshot")
                .beside(&format!("get/t{threads}"));
        }
    }

    fn load(&mut self) {
        let (rows, bytes) = (self.inputs.loaded.rows, self.inputs.loaded.setup.value_bytes);
        let about = format!("{rows} rows of {bytes} B in one transaction, on the disk");
        self.case("load", Work::Load, 1, &about);
    }

    fn case(&mut self, name: &str, work: Work, threads: usize, about: &str) -> &mut Case {
        let size = self.plan.size();
        let case = self.plan.case(format!("{name}/t{threads}")).about(about);
        self.contenders.iter().for_each(|it| it.enter(case, &self.inputs, work, threads));
        if size == Size::Full { case.rounds(ROUNDS_MAX) } else { case }
    }
}
