//! The cases of the `pagecache` crate, with `buftable` as its page table.

mod data;
mod peer;
mod reads;

use std::sync::RwLock;

use anyhow::Result;
use pagecache::fs::Access;
use pagecache::{PAGE_BYTES, PageNo, Pool, PoolOptions};

use self::data::{Data, FILE, page, word};
pub use self::peer::{OtherPool, Workload};
use self::reads::{check, random_pages, random_reads};
use crate::harness::{Case, Lazy, Plan, Run, Sample, Suite, on_threads, time};

/// The suite without peers.
pub const SUITE: Suite =
    Suite::new("pagecache", "the buffer pool", |plan| declare_with(plan, &|_, _| {}));

/// Pages that `tuned:prefetch` locates before it latches the first.
const GROUP: usize = 16;

/// Adds arms to a case of random reads.
pub type Peers<'a> = &'a dyn Fn(&mut Case, &Workload);

/// Declares the suite's cases.
pub fn declare_with(plan: &mut Plan, peers: Peers<'_>) {
    let size = plan.size();
    let pages = size.pick(64 << 20, 1 << 30, 1 << 30) / PAGE_BYTES as u32;
    let reads = size.pick(10_000, 100_000, 500_000);
    let data = Lazy::new(move |run| Data::create(run, pages));
    plan.note(format!(
        "A file of {} MiB that the OS has cached. An op latches a page, reads a word and releases it; \
         limit:pread copies the page and checks no checksum.",
        (pages as usize * PAGE_BYTES) >> 20
    ));
    let workload = Workload { pages, frames: pages, threads: 1, reads };
    declare_hits(plan, &data, workload, peers);
    declare_misses(plan, &data, workload, peers);
    declare_writes(plan, &data, reads / 2);
    declare_crowds(plan, &data, reads * 8);
}

fn pool_of(data: &Lazy<Data>, share: u32, options: PoolOptions) -> Lazy<Pool> {
    let data = data.clone();
    Lazy::new(move |run| data.get(run)?.pool(share, options.clone(), Access::Read))
}

fn declare_hits(plan: &mut Plan, data: &Lazy<Data>, workload: Workload, peers: Peers<'_>) {
    let reads = workload.reads;
    let pool = pool_of(data, 1, PoolOptions::new());
    let table_only = pool_of(data, 1, PoolOptions::new().lookup_cache(false));
    for threads in plan.threads(&[1, 2]) {
        let (one, many, table_only) = (pool.clone(), pool.clone(), table_only.clone());
        let case = plan
            .case(format!("hit/t{threads}"))
            .about("random pages, all in the pool")
            .arm("limit:pread", preads(data, threads, reads))
            .arm("tuned", move |run| latches(one.get(run)?, threads, reads * 32))
            .arm("tuned:prefetch", move |run| grouped(many.get(run)?, threads, reads * 32))
            .arm("tuned:no-lookup-cache", move |run| {
                latches(table_only.get(run)?, threads, reads * 16)
            });
        if threads == 2 {
            case.beside("hit/t1");
        }
        peers(case, &Workload { threads, reads: reads * 2, ..workload });
    }
}

fn declare_misses(plan: &mut Plan, data: &Lazy<Data>, workload: Workload, peers: Peers<'_>) {
    let reads = workload.reads;
    let pool = pool_of(data, 8, PoolOptions::new());
    for threads in plan.threads(&[1, 2]) {
        let pool = pool.clone();
        let case = plan
            .case(format!("miss/t{threads}"))
            .about("random pages, with a pool of an eighth of the file")
            .arm("limit:pread", preads(data, threads, reads))
            .arm("tuned", move |run| latches(pool.get(run)?, threads, reads));
        peers(
            case,
            &Workload { frames: workload.pages / 8, threads, reads: reads / 4, ..workload },
        );
    }
    let data = data.clone();
    plan.case("scan/t1")
        .about("every page in order, through the same pool")
        .arm("limit:pread", move |run| {
            let (data, mut bytes) = (data.get(run)?, [0; PAGE_BYTES]);
            in_order(data.pages(), (0..data.pages()).map(|number| data.pread(number, &mut bytes)))
        })
        .arm("tuned", move |run| {
            let pool = pool.get(run)?;
            let pages = pool.page_count(FILE)?;
            let scan = pool.scan(FILE, PageNo::new(0)..PageNo::new(pages));
            in_order(pages, scan.map(|guard| Ok(word(&*guard?))))
        });
}

fn declare_writes(plan: &mut Plan, data: &Lazy<Data>, changes: usize) {
    let data = data.clone();
    plan.case("change/t1")
        .about("change random pages, with a pool of an eighth of the file")
        .note("miss_write_share is the part of the writes that a miss had to make itself.")
        .arms([("tuned:no-writer", false), ("tuned", true)], move |&has_writer, run| {
            // A file has one writer at a time, so each run opens a pool and first makes it dirty.
            let (data, options) =
                (data.get(run)?, PoolOptions::new().background_writer(has_writer));
            let pool = data.pool(8, options, Access::Write)?;
            let _warm_up = change(&pool, data.pages() as usize / 4)?;
            change(&pool, changes)
        });
}

fn declare_crowds(plan: &mut Plan, data: &Lazy<Data>, visits: usize) {
    for threads in plan.threads(&[2, 256]) {
        let (data, each) = (data.clone(), visits / threads);
        plan.case(format!("one-page/t{threads}"))
            .about("all threads latch one page, exclusively one time in four")
            .arm("limit:std-rwlock", move |_| {
                let lock = RwLock::new(0);
                let exclusive = || lock.write().map_or(u32::MAX, |word| *word);
                let shared = || lock.read().map_or(u32::MAX, |word| *word);
                crowd(threads, each, || Ok(exclusive()), || Ok(shared()))
            })
            .arm("tuned", move |run| {
                let data = data.get(run)?;
                let pool = data.pool(data.pages() / 16, PoolOptions::new(), Access::Write)?;
                let exclusive = || Ok(word(&*pool.write(page(0))?));
                crowd(threads, each, exclusive, || Ok(word(&*pool.read(page(0))?)))
            });
    }
}

fn preads(
    data: &Lazy<Data>,
    threads: usize,
    reads: usize,
) -> impl Fn(&Run) -> Result<Sample> + use<> {
    let data = data.clone();
    move |run| {
        let data = data.get(run)?;
        random_reads(data.pages(), threads, reads, || {
            let mut bytes = Box::new([0; PAGE_BYTES]);
            move |number| data.pread(number, &mut bytes)
        })
    }
}

fn latches(pool: &Pool, threads: usize, reads: usize) -> Result<Sample> {
    let pages = pool.page_count(FILE)?;
    random_reads(pages, threads, reads, || |number| Ok(word(&*pool.read(page(number))?)))
}

fn grouped(pool: &Pool, threads: usize, reads: usize) -> Result<Sample> {
    let (pages, groups) = (pool.page_count(FILE)?, reads / GROUP);
    let timed = on_threads(threads, |worker| {
        let (mut next, mut share) = (random_pages(pages), worker.share(groups));
        worker.timed(|| {
            share.try_for_each(|_| {
                let group: [_; GROUP] = std::array::from_fn(|_| pool.locate(page(next())));
                group.iter().for_each(|located| located.prefetch(&[0]));
                group.iter().try_for_each(|at| check(at.id().page().get(), word(&*at.read()?)))
            })
        })
    })?;
    Ok(Sample::rate(groups * GROUP, timed.elapsed))
}

fn in_order(pages: u32, words: impl Iterator<Item = Result<u32>>) -> Result<Sample> {
    let timed = time(|| words.zip(0..).try_for_each(|(found, number)| check(number, found?)))?;
    Ok(Sample::rate(pages as usize, timed.elapsed))
}

/// Stores in each page the word that it holds already, so that other cases find the file as it was.
fn change(pool: &Pool, changes: usize) -> Result<Sample> {
    let (mut next, before) = (random_pages(pool.page_count(FILE)?), pool.stats());
    let timed = time(|| {
        (0..changes).map(|_| next()).try_for_each(|number| {
            let mut guard = pool.write(page(number))?;
            check(number, word(&guard))?;
            data::fill(guard.body_mut(), number, 1);
            Ok(())
        })
    })?;
    let after = pool.stats();
    let share = (after.miss_writes - before.miss_writes) as f64
        / (after.writes - before.writes).max(1) as f64;
    Ok(Sample::rate(changes, timed.elapsed).lower("miss_write_share", share))
}

fn crowd(
    threads: usize,
    each: usize,
    exclusive: impl Fn() -> Result<u32> + Sync,
    shared: impl Fn() -> Result<u32> + Sync,
) -> Result<Sample> {
    let visit = |turn| check(0, if turn % 4 == 0 { exclusive()? } else { shared()? });
    let timed = on_threads(threads, |worker| worker.timed(|| (0..each).try_for_each(visit)))?;
    Ok(Sample::rate(threads * each, timed.elapsed))
}
