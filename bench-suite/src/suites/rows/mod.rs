//! `hashidx` as a store of rows of ordinary sizes, on the disk.
//!
//! The stores are the [`Engine`](super::hashidx::Engine)s of the `hashidx` suite.

mod contender;
mod dataset;
mod limits;
mod reads;
mod table;
mod writes;
mod ycsb;

pub use contender::Contender;
#[cfg(feature = "txn")]
pub(super) use {dataset::Record, writes::close, writes::measure};

use self::contender::Work;
use self::dataset::Dataset;
use self::table::LOAD_CACHE_BYTES_MIN;
pub(super) use self::table::Table;
use self::ycsb::Mix;
use super::hashidx::{Ours, Setup};
use crate::harness::{Case, Plan, Size, Suite};

/// The suite without peers.
pub const SUITE: Suite =
    Suite::new("rows", "hashidx with rows of ordinary sizes", |plan| declare_with(plan, &[]))
        .only_on_request();

const MIB: usize = 1 << 20;

/// A round of the full size takes the peers about an hour.
const ROUNDS_MAX: usize = 3;

/// Declares the suite's cases. Each of `peers` joins those whose setup it can open.
pub fn declare_with(plan: &mut Plan, peers: &[Contender]) {
    plan.note(
        "An op is a row. Random 24-byte keys and random values, on the disk, with the files in the \
         operating system's cache. No commit syncs; a case that writes ends, on the clock, with \
         its data synced in its final files. A peer's write buffers count towards its cache, but \
         LMDB has no limit. The amplifications divide the bytes sent to the disk, and those \
         allocated after a close, by the bytes of the keys and values. cpu_per_op_ns counts all \
         threads. Rows and caches are a tenth of their size unless --full is given.",
    );
    let size = plan.size();
    let contenders = [&[Contender::new("tuned", Ours::default())], peers].concat();
    let mut cases = Cases { plan, contenders, size };
    cases.small_rows();
    cases.records();
    cases.documents();
    cases.tiny_rows();
}

/// The rows of `load-150b`.
pub(super) fn cached_small_rows(size: Size) -> Table {
    scaled_table(size, Dataset::new(24, 150), 5_000_000, 4096)
}

fn scaled_table(size: Size, dataset: Dataset, rows: usize, cache_mib: usize) -> Table {
    let cache_bytes = scaled(size, cache_mib * MIB).max(LOAD_CACHE_BYTES_MIN).min(cache_mib * MIB);
    Table::new(dataset, scaled(size, rows), cache_bytes)
}

fn scaled(size: Size, full: usize) -> usize {
    full / size.pick(500, 10, 1)
}

struct Cases<'a> {
    plan: &'a mut Plan,
    contenders: Vec<Contender>,
    size: Size,
}

impl Cases<'_> {
    fn small_rows(&mut self) {
        let cached = cached_small_rows(self.size);
        let cold = self.table(cached.dataset, 4_000_000, 128);
        for (name, table) in [("150b", cached), ("150b-cold", cold)] {
            self.case(&format!("load-{name}"), &table, Work::Load, "1,000 rows a commit");
            let ops = self.scaled(1_000_000);
            let work = Work::Get { ops, keys_per_call: 1 };
            let case = self.case(&format!("get-{name}"), &table, work, "random hits");
            if name.ends_with("cold") {
                case.arm("limit:pread", move |run| limits::pread(&table, ops, run));
            }
        }
    }

    fn records(&mut self) {
        let table = self.table(Dataset::new(24, 1000), 1_000_000, 256);
        self.case("load-1kb", &table, Work::Load, "1,000 rows a commit");

        let (ops, direct) = (self.scaled(64_000), Setup { direct_io: true, ..table.setup });
        let direct = table.with_setup(direct);
        self.case("get-disk", &direct, Work::Get { ops, keys_per_call: 1 }, "direct I/O");
        self.case("get-many-disk", &direct, Work::Get { ops, keys_per_call: 64 }, "64 keys a call")
            .beside("get-disk/t1");

        self.case("churn", &table, Work::Churn, "each replaced five times; every commit timed");
        for threads in self.plan.threads(&[2]) {
            for mix in Mix::ALL {
                let work = Work::Ycsb { mix, ops: self.scaled(1_000_000), threads };
                self.case(mix.name, &table, work, mix.about);
            }
        }
    }

    fn documents(&mut self) {
        let table = self.table(Dataset::new(24, 100_000), 10_000, 256);
        self.case("load-100kb", &table, Work::Load, "1,000 rows a commit")
            .arm("limit:write-twice", move |run| limits::write_twice(&table, run));
    }

    fn tiny_rows(&mut self) {
        let table = self.table(Dataset::new(8, 8), 4_000_000, 16);
        self.case("insert-cold-steady", &table, Work::Double, "as many again, 1 a commit");

        let table = self.table(Dataset::new(24, 8), 1_000_000, 1024);
        let table = table.with_setup(Setup { keeps_duplicates: true, ..table.setup });
        self.case("remove-duplicate", &table, Work::RemoveDuplicates, "one key; a fifth go");
    }

    fn scaled(&self, full: usize) -> usize {
        scaled(self.size, full)
    }

    fn table(&self, dataset: Dataset, rows: usize, cache_mib: usize) -> Table {
        scaled_table(self.size, dataset, rows, cache_mib)
    }

    fn case(&mut self, name: &str, table: &Table, work: Work, about: &str) -> &mut Case {
        let threads = if let Work::Ycsb { threads, .. } = work { threads } else { 1 };
        let (rows, Setup { value_bytes, cache_bytes, .. }) = (table.rows, table.setup);
        let about = format!("{rows} rows of {value_bytes} B, {} MiB; {about}", cache_bytes / MIB);
        let case = self.plan.case(format!("{name}/t{threads}")).about(about);
        self.contenders.iter().for_each(|contender| contender.enter(case, table, work));
        if self.size == Size::Full { case.rounds(ROUNDS_MAX) } else { case }
    }
}
