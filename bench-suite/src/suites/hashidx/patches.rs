//! The experiments of the proposed PostgreSQL patches, and what their author measured.

use hashidx::reference::Arm;

use super::cases::{ALL_ARMS, Arms, Cases, enter_arms};
use super::ours::Ours;
use super::{Contender, Preload, Work, Workload, space};
use crate::harness::{Case, Limit, Patch, Size};

const COUNT_ONLY: &str = "patched:count-only";

const WITH_HALVES: &Arms = &[
    ("baseline", Some(Arm::Baseline)),
    (COUNT_ONLY, Some(Arm::PatchedCount)),
    ("patched:overflow-only", Some(Arm::PatchedOverflow)),
    ("patched", Some(Arm::Patched)),
    ("tuned", None),
];

/// The second half was measured on top of the first, so its cases need that arm too.
const FIRST_HALF: &Arms = &[(COUNT_ONLY, Some(Arm::PatchedCount))];

/// Clients, then transactions a second without the patches and with the first.
const ONE_ROW: [(usize, f64, f64); 4] =
    [(1, 44e3, 44e3), (16, 364e3, 533e3), (32, 299e3, 557e3), (64, 273e3, 604e3)];

/// Clients, then transactions a second without the patches, with the first, and with both.
const TEN_ROWS: [(usize, f64, f64, f64); 5] = [
    (16, 14_471.0, 194_268.0, 201_624.0),
    (32, 13_156.0, 223_750.0, 227_470.0),
    (64, 11_493.0, 200_518.0, 208_918.0),
    (128, 9_916.0, 207_735.0, 218_516.0),
    (256, 8_569.0, 192_457.0, 200_836.0),
];

/// Clients, then transactions a second with the first patch and with both.
const UNLOGGED: [(usize, f64, f64); 3] =
    [(32, 418_742.0, 436_612.0), (64, 487_044.0, 563_457.0), (128, 421_342.0, 502_093.0)];

/// A metric, then its value with the first patch and with both, at 64 clients.
const WAITS: [(&str, f64, f64); 4] = [
    ("bitmap_allocate_ns", 78.0, 9.0),
    ("metapage_allocate_ns", 23.0, 2.0),
    ("bitmap_free_ns", 15.0, 2.0),
    ("metapage_free_ns", 6.0, 0.0),
];

/// The clients at which the summary compares both patches.
const SUMMARY_CLIENTS: usize = 64;

const METAPAGE_WRITES: &str = "metapage_writes_per_1000";
const LOG_BYTES: &str = "log_bytes_per_row";

fn setting(clients: usize) -> String {
    format!("{clients} clients on 64 cores")
}

fn quote(case: &mut Case, table: &[(usize, f64, f64)], threads: usize, setting: String) {
    if let Some((_, before, after)) = table.iter().find(|row| row.0 == threads) {
        case.proposal("patched", after / before, setting);
    }
}

/// Quotes the gain of the patches for commits of `batch` rows, if one was reported.
pub(super) fn quote_inserts(case: &mut Case, batch: usize, threads: usize) {
    if batch == 1 {
        quote(
            case,
            &ONE_ROW,
            threads,
            format!("clients: {threads}, cores: 32, the count patch alone"),
        );
    } else {
        let both = TEN_ROWS.map(|(clients, none, _, both)| (clients, none, both));
        quote(case, &both, threads, setting(threads));
    }
}

/// Holds a case of one row a commit to the counts that show the first patch at work, and gives it
/// that patch's row in the summary.
pub(super) fn judge_single_inserts(case: &mut Case, workload: &Workload) {
    case.bound("patched", METAPAGE_WRITES, Limit::ShareOf("baseline", 0.05))
        .bound("patched", LOG_BYTES, Limit::ShareOf("baseline", 0.75))
        .bound("tuned", METAPAGE_WRITES, Limit::AtMost(10.0))
        .bound("tuned", LOG_BYTES, Limit::AtMost(48.0));
    let reported = ONE_ROW.iter().find(|row| row.0 == workload.threads);
    if let Some(&(SUMMARY_CLIENTS, before, after)) = reported {
        let patch = Patch::new(
            "Hash index count",
            "latches the metapage once in 64 inserts",
            after / before,
        );
        enter_arms(case, FIRST_HALF, Ours::default(), workload);
        case.stands_for(patch.between("baseline", COUNT_ONLY));
    }
}

impl Cases<'_> {
    pub fn patch_experiments(&mut self) {
        let rows = self.preload.growth / self.size.pick(1, 1, 4);
        let tens =
            |preload: &Preload, threads| Workload::new(Work::Insert(10), preload, rows, threads);
        let preload = self.preload.clone();
        let grown = Preload::new(preload.rows.clone(), preload.count, rows).grown();
        for threads in self.plan.threads(&[SUMMARY_CLIENTS]) {
            let workload = tens(&preload, threads);
            self.halves(&workload);
            self.latch_waits(&workload);
            self.hint(&workload);
            if self.size != Size::Default {
                self.log_buffers(&Workload { ops: preload.growth / 2, ..workload });
            }
        }
        for threads in self.plan.threads(self.size.pick(&[64], &[64], &[32, 64, 128])) {
            let engine = Ours { is_unlogged: true, ..Ours::default() };
            let workload = tens(&preload, threads);
            let case = self.second_half("unlogged", "an unlogged index", engine, &workload);
            if let Some((_, first, both)) = UNLOGGED.iter().find(|row| row.0 == threads) {
                let (ratio, at) = (both / first, setting(threads));
                case.note(format!("Reported for patched over {COUNT_ONLY}, at {at}: {ratio:.2}."));
            }
            let engine = Ours { must_not_split: true, ..Ours::default() };
            let about = "an index that was larger";
            self.second_half("no-split", about, engine, &tens(&grown, threads))
                .note(format!("Reported for patched over {COUNT_ONLY}: no difference."));
        }
        self.delete_heavy();
    }

    fn halves(&mut self, workload: &Workload) {
        let threads = workload.threads;
        let case = self.case("halves", threads, &describe(workload, "each half of the patches"));
        enter_arms(case, WITH_HALVES, Ours::default(), workload);
        // What is left are the publications of the count, and the splits.
        case.bound("patched", METAPAGE_WRITES, Limit::ShareOf(COUNT_ONLY, 0.9));
        if let Some(&(_, none, first, both)) = TEN_ROWS.iter().find(|row| row.0 == threads) {
            case.proposal(COUNT_ONLY, first / none, setting(threads));
            if threads == SUMMARY_CLIENTS {
                let change = "allocates without the metapage; over the count patch";
                let patch = Patch::new("Overflow pages", change, both / first);
                case.stands_for(patch.between(COUNT_ONLY, "patched"));
            }
        }
        quote_inserts(case, 10, threads);
    }

    fn hint(&mut self, workload: &Workload) {
        let about = describe(workload, "the count as an unlogged hint");
        let case = self.case("count-hint", workload.threads, &about);
        let arms = [("patched", Some(Arm::Patched)), ("patched:hint", Some(Arm::PatchedHint))];
        enter_arms(case, &arms, Ours::default(), workload);
        case.note("Reported for the hint over both patches: 1.00 to 1.02, so it was dropped.");
    }

    fn delete_heavy(&mut self) {
        let rows = self.preload.count;
        let about =
            format!("{rows} rows, of which nine in ten are deleted and replaced three times");
        self.case("delete-heavy", 1, &about)
            .only_counts()
            .arms(ALL_ARMS.iter().copied(), move |&arm, run| space::delete_heavy(arm, rows, run))
            .proposal_for("file_pages", "patched", 9410.0 / 9369.0, "41 pages more, of 63 at most");
    }

    fn latch_waits(&mut self, workload: &Workload) {
        let engine = Ours { times_latches: true, ..Ours::default() };
        let about = &describe(workload, "splits and latch waits timed");
        let case = self.case("latch-waits", workload.threads, about);
        enter_arms(case, ALL_ARMS, engine, workload);
        enter_arms(case, FIRST_HALF, engine, workload);
        let quoted = WAITS.map(|(metric, first, both)| format!("{metric} {:.3}", both / first));
        case.note(format!(
            "Reported for patched over {COUNT_ONLY}, at {}: {}. A split took 16 to 32 us, and 8 ms \
             at worst.",
            setting(64),
            quoted.join(", ")
        ));
    }

    /// Declares a case whose reported ratio is that of both patches over the first.
    fn second_half(
        &mut self,
        name: &str,
        about: &str,
        engine: Ours,
        workload: &Workload,
    ) -> &mut Case {
        let (threads, size) = (workload.threads, self.size);
        let case = self.case(name, threads, &describe(workload, about));
        enter_arms(case, ALL_ARMS, engine, workload);
        if size != Size::Default {
            enter_arms(case, FIRST_HALF, engine, workload);
        }
        case
    }

    fn log_buffers(&mut self, workload: &Workload) {
        let sizes = self.size.pick::<&[usize]>(&[16, 256], &[16, 256], &[16, 1, 4, 64, 256]);
        let about = &describe(workload, "sizes of the log buffer");
        let case = self.case("log-buffer", workload.threads, about);
        for &(name, arm) in &ALL_ARMS[1..] {
            for mebibytes in sizes {
                let engine = Ours { arm, ring_bytes: Some(mebibytes << 20), ..Ours::default() };
                Contender::new(format!("{name}:{mebibytes}MiB"), engine).enter(case, workload);
            }
        }
        case.proposal("patched:256MiB", 140.0 / 206.0, "over a buffer of 16 MB, on 64 cores");
    }
}

fn describe(workload: &Workload, detail: &str) -> String {
    format!("{} rows into {}, 10 a commit; {detail}", workload.ops, workload.preload.count)
}
