//! The cases in which other stores can take part.

use std::time::Duration;

use hashidx::Durability;

use super::cases::{ALL_ARMS, Arms, Cases, enter_arms};
use super::ours::Ours;
use super::{Contender, Preload, Rows, Work, Workload, patches, recovery};
use crate::harness::{Keys, Plan, Size};

/// For work on which the arms do not differ, or that the patches are not about.
const TUNED: &Arms = &[("tuned", None)];

impl<'a> Cases<'a> {
    pub fn on_random_rows(plan: &'a mut Plan, peers: &'a [Contender]) {
        let size = plan.size();
        let (written, read) =
            size.pick((40_000, 40_000), (300_000, 2_000_000), (2_000_000, 2_000_000));
        let preload = |rows| Preload::new(Rows::Random, rows, rows);
        let mut cases = Self { plan, peers, size, preload: preload(written) };
        cases.inserts(written);
        cases.patch_experiments();
        cases.bulk_load(written);
        cases.duplicates_and_recovery(written);
        if read != written {
            cases.preload = preload(read);
        }
        cases.gets();
        cases.absent_keys();
        // Not by default, where they would take the time of the experiments on the patches.
        if size != Size::Default {
            cases.other_writes();
            cases.durable_inserts();
            cases.long_keys();
            cases.beyond_the_cache();
        }
    }

    /// The first half of the keys is preloaded, and the second inserted.
    pub fn on_keys(plan: &'a mut Plan, peers: &'a [Contender], keys: Keys) {
        let (size, all) = (plan.size(), keys.len());
        let rows = Rows::Given(keys);
        let preload = Preload::new(rows.clone(), all / 2, all - all / 2);
        let mut cases = Self { plan, peers, size, preload };
        cases.inserts(cases.preload.growth);
        cases.preload = Preload::new(rows, all, 0);
        cases.gets();
        cases.bulk_load(all);
    }

    fn inserts(&mut self, rows: usize) {
        let all = &[1, 2, 16, 32, 64, 128, 256];
        let single = self.size.pick::<&[usize]>(&[1, 2, 16, 64], &[1, 2, 16, 64], all);
        let tens = self.size.pick::<&[usize]>(&[16], &[16, 256], &[1, 16, 32, 64, 128, 256]);
        for (batch, counts) in [(1, single), (10, tens)] {
            for threads in self.plan.threads(counts) {
                let mut workload = Workload::new(Work::Insert(batch), &self.preload, rows, threads);
                workload.measures_disk = (batch, threads) == (1, 1) && rows == self.preload.growth;
                let about = format!("{rows} rows into {}, {batch} a commit", self.preload.count);
                let case = self.contest(&format!("insert-{batch}"), &about, ALL_ARMS, &workload);
                patches::quote_inserts(case, batch, threads);
                if batch == 1 && matches!(workload.preload.rows, Rows::Random) {
                    patches::judge_single_inserts(case, &workload);
                }
            }
        }
    }

    fn gets(&mut self) {
        let ops = self.size.pick(40_000, 1_000_000, 4_000_000);
        for threads in self.plan.threads(&[1, 2]) {
            let workload = Workload::new(Work::Get(1), &self.preload, ops, threads);
            self.contest(
                "get",
                &format!("random hits in {} rows", self.preload.count),
                TUNED,
                &workload,
            );
        }
        for threads in self.plan.threads(&[1]) {
            let workload = Workload::new(Work::Get(256), &self.preload, ops, threads);
            self.contest("get-many", "the same, 256 keys a call", TUNED, &workload)
                .beside(&format!("get/t{threads}"));
        }
    }

    fn absent_keys(&mut self) {
        let (preload, ops) = (self.preload.clone().for_misses(), self.preload.count / 2);
        for threads in self.plan.threads(&[1]) {
            let mut workload = Workload::new(Work::GetAbsent, &preload, ops, threads);
            let about = format!("keys that are not among {} rows", preload.count);
            self.contest("get-absent", &about, TUNED, &workload);
            if self.size != Size::Default {
                workload.shrink_cache();
                let about = "the same, with a cache an eighth of the index";
                self.contest("get-absent-cold", about, TUNED, &workload);
            }
        }
    }

    fn bulk_load(&mut self, rows: usize) {
        let empty = Preload::new(self.preload.rows.clone(), 0, rows);
        let inserts = Workload::new(Work::Insert(1), &empty, rows, 1);
        let load = Workload::new(Work::Load, &Preload::new(empty.rows.clone(), rows, 0), rows, 1);
        let case = self.case("bulk-load", 1, &format!("{rows} rows into an empty index"));
        enter_arms(case, &[("tuned:inserts", None)], Ours::default(), &inserts);
        enter_arms(case, TUNED, Ours::default(), &load);
    }

    fn duplicates_and_recovery(&mut self, replayed: usize) {
        let preload = self.preload.clone();
        let values = preload.count / 2;
        for threads in self.plan.threads(&[1]) {
            let workload = Workload::new(Work::InsertDuplicates, &preload, values, threads);
            let about = format!("{values} values under one key");
            let case = self.case("insert-duplicates", threads, &about);
            case.beside(&format!("insert-1/t{threads}"));
            enter_arms(case, TUNED, Ours::default(), &workload);
        }
        self.case("recover", 1, &format!("replay {replayed} commits of 1 row after a kill"))
            .beside("insert-1/t1")
            .arm("tuned", recovery::arm(&preload, replayed));
    }

    fn other_writes(&mut self) {
        let (preload, rows) = (self.preload.clone(), self.preload.growth);
        for threads in self.plan.threads(&[1]) {
            let mut workload = Workload::new(Work::Insert(1), &preload, rows, threads);
            workload.setup.is_sized = true;
            self.contest("insert-sized", "as insert-1, told its size beforehand", TUNED, &workload);

            let workload = Workload::new(Work::Remove, &preload, rows / 2, threads);
            self.contest("remove", &format!("{} rows, 1 a commit", rows / 2), TUNED, &workload);
        }
        for threads in self.plan.threads(&[2]) {
            let workload = Workload::new(Work::Mixed, &preload, preload.count, threads);
            self.contest("mixed", "90% gets and 10% puts, with Zipf skew", TUNED, &workload);

            let mut workload = Workload::new(Work::Insert(1), &preload, rows, threads);
            workload.setup.checkpoint_bytes = Some(rows as u64 * 8);
            workload.times_every_commit = true;
            let about = "checkpoints as fast as they go; every commit timed";
            self.contest("insert-checkpoints", about, TUNED, &workload);
        }
    }

    fn durable_inserts(&mut self) {
        let rows = self.preload.growth;
        for threads in self.plan.threads(&[1]) {
            let mut workload = Workload::new(Work::Insert(1), &self.preload, rows, threads);
            workload.setup.durability = Durability::Written;
            self.contest("insert-written", "1 row a commit, Written", TUNED, &workload);
        }
        for threads in self.plan.threads(&[1, 64]) {
            let mut workload = Workload::new(Work::Insert(1), &self.preload, rows / 2, threads);
            workload.setup.durability = Durability::Sync;
            workload.time_limit = Some(Duration::from_millis(self.size.pick(20, 3000, 3000)));
            workload.times_every_commit = true;
            let about = "1 row a commit, Sync, on the disk; every commit timed";
            self.contest("insert-sync", about, TUNED, &workload);
        }
    }

    fn long_keys(&mut self) {
        let rows = self.preload.count / 2;
        let preload = Preload::new(Rows::Long, rows, rows);
        for threads in self.plan.threads(&[1]) {
            for (name, work) in [("insert-long", Work::Insert(1)), ("get-long", Work::Get(1))] {
                let workload = Workload::new(work, &preload, rows, threads);
                self.contest(name, &format!("100-byte keys, {rows} preloaded"), TUNED, &workload);
            }
        }
    }

    fn beyond_the_cache(&mut self) {
        let rows = self.preload.count * 10;
        let preload = Preload::new(Rows::Random, rows, rows / 100);
        for threads in self.plan.threads(&[1]) {
            let workload = Workload::new(Work::Get(1), &preload, rows / 5, threads);
            self.contest("get-20m", &format!("random hits in {rows} rows"), TUNED, &workload)
                .beside(&format!("get/t{threads}"));
            for (name, work) in [("get-cold", Work::Get(1)), ("insert-cold", Work::Insert(1))] {
                let mut workload = Workload::new(work, &preload, preload.growth, threads);
                workload.shrink_cache();
                let about = format!("{rows} rows, and a cache an eighth of the index");
                self.contest(name, &about, TUNED, &workload);
            }
        }
    }
}
