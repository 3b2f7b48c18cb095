//! The experiments of the proposed PostgreSQL patches, and what their author measured.

use hashidx::reference::Arm;

use super::cases::{ALL_ARMS, Arms, Cases, enter_arms};
use super::ours::Ours;
use super::{Contender, Preload, Rows, Work, Workload};
use crate::harness::{Case, Size};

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
const WAITS_AND_SPACE: [(&str, f64, f64); 5] = [
    ("bitmap_allocate_ns", 78.0, 9.0),
    ("metapage_allocate_ns", 23.0, 2.0),
    ("bitmap_free_ns", 15.0, 2.0),
    ("metapage_free_ns", 6.0, 0.0),
    ("file_pages", 9369.0, 9410.0),
];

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

impl Cases<'_> {
    pub fn patch_experiments(&mut self) {
        let rows = self.preload.growth / self.size.pick(2, 8, 4);
        // Copying the larger index for each run would take most of the default's time.
        let preload = match self.size {
            Size::Default => Preload::new(Rows::Random, rows, rows),
            _ => self.preload.clone(),
        };
        let tens =
            |preload: &Preload, threads| Workload::new(Work::Insert(10), preload, rows, threads);
        let grown = Preload::new(preload.rows.clone(), preload.count, rows).grown();
        for threads in self.plan.threads(&[64]) {
            let workload = tens(&preload, threads);
            self.halves(&workload);
            self.latch_waits(&workload);
            let engine = Ours { is_unlogged: true, ..Ours::default() };
            let case = self.second_half("unlogged", "an unlogged index", engine, &workload);
            if let Some((_, first, both)) = UNLOGGED.iter().find(|row| row.0 == threads) {
                let (ratio, at) = (both / first, setting(threads));
                case.note(format!("Reported for patched over {COUNT_ONLY}, at {at}: {ratio:.2}."));
            }
            let engine = Ours { must_not_split: true, ..Ours::default() };
            let about = "an index that was larger";
            self.second_half("no-split", about, engine, &tens(&grown, threads))
                .note(format!("Reported for patched over {COUNT_ONLY}: no difference."));
            if self.size != Size::Default {
                self.log_buffers(&Workload { ops: preload.growth / 2, ..workload });
            }
        }
    }

    fn halves(&mut self, workload: &Workload) {
        let threads = workload.threads;
        let arms = if self.size == Size::Default { &WITH_HALVES[..3] } else { WITH_HALVES };
        let case = self.case("halves", threads, &describe(workload, "each half of the patches"));
        enter_arms(case, arms, Ours::default(), workload);
        if let Some((_, none, first, _)) = TEN_ROWS.iter().find(|row| row.0 == threads) {
            case.proposal(COUNT_ONLY, first / none, setting(threads));
        }
        if arms.len() == WITH_HALVES.len() {
            quote_inserts(case, 10, threads);
        }
    }

    fn latch_waits(&mut self, workload: &Workload) {
        let engine = Ours { times_latches: true, ..Ours::default() };
        let about = &describe(workload, "splits and latch waits timed");
        let case = self.case("latch-waits", workload.threads, about);
        enter_arms(case, ALL_ARMS, engine, workload);
        enter_arms(case, FIRST_HALF, engine, workload);
        let quoted =
            WAITS_AND_SPACE.map(|(metric, first, both)| format!("{metric} {:.3}", both / first));
        case.note(format!(
            "Reported for patched over {COUNT_ONLY}, at {}: {}. A split took 16 to 32 us, and 8 ms \
             at worst; up to 63 pages stay unused.",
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
