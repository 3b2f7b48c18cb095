//! Small commits to random pages, and their replay. Set `TMPDIR` to choose the disk.

use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use pagecache::memory::prefetch;
use pagecache::{BODY_BYTES, Body, PAGE_BYTES, PageNo, PoolOptions};
use tempfile::TempDir;
use wal::{BadOp, Durability, FileKind, Logging, Redo, Store, StoreFile, StoreOptions, Tally};

const KIND: FileKind = FileKind::new(1000);
const OP_BYTES: usize = 21;
const COMMITS: u64 = 1_000_000;

/// Puts an op where its first bytes say, and counts it in the page's head.
struct Put;

fn offset_of(op: &[u8]) -> usize {
    64 + usize::from(u16::from_le_bytes([op[0], op[1]])) % (BODY_BYTES - 64 - OP_BYTES)
}

impl Redo for Put {
    fn apply(&self, op: &[u8], page: &mut Body, _source: Option<&Body>) -> Result<(), BadOp> {
        page[0] = page[0].wrapping_add(1);
        page[offset_of(op)..][..OP_BYTES].copy_from_slice(op);
        Ok(())
    }

    fn prefetch(&self, op: &[u8], page: &Body) {
        prefetch(&raw const page[offset_of(op)]);
    }
}

fn options() -> StoreOptions {
    let pool = PoolOptions::new().memory_bytes(16_384 * PAGE_BYTES);
    StoreOptions::new().pool(pool).durability(Durability::Buffered).redo(KIND, Put)
}

fn new_store(pages: u32) -> (TempDir, Store, StoreFile) {
    let dir = TempDir::new().unwrap();
    let store = options().open(dir.path().join("store")).unwrap();
    let file = store.create_file("pages", KIND, Logging::Logged).unwrap();
    file.grow_to(pages).unwrap();
    (dir, store, file)
}

fn commit(store: &Store, file: &StoreFile, rng: &mut fastrand::Rng) {
    let (page, key) = (rng.u32(..file.page_count()), rng.u64(..).to_le_bytes());
    let page = file.locate(PageNo::new(page));
    page.prefetch(&[0, offset_of(&key)]);
    let mut change = store.change();
    let held = change.latch_at(file, page).unwrap();
    change.stage(held, &[&key, &[7; OP_BYTES - 8]]);
    change.tally(file, Tally::new(0), 1);
    change.tally(file, Tally::new(1), OP_BYTES as i64);
    change.commit().unwrap();
}

fn time_replay(store: &Store) -> Duration {
    let copy = TempDir::new().unwrap();
    store.backup(copy.path()).unwrap();
    let start = Instant::now();
    let recovered = options().open(copy.path()).unwrap();
    let elapsed = start.elapsed();
    assert_eq!(recovered.files()[0].tally(Tally::new(0)), COMMITS as i64);
    elapsed
}

fn store(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("store");
    group.sample_size(10).warm_up_time(Duration::from_millis(200));
    group.measurement_time(Duration::from_secs(1));
    let mut rng = fastrand::Rng::with_seed(0);
    for pages in [16, 8192] {
        group.throughput(Throughput::Elements(1));
        let (_dir, store, file) = new_store(pages);
        group.bench_function(format!("commit/{pages}-pages"), |bencher| {
            bencher.iter(|| commit(&store, &file, &mut rng));
        });

        group.throughput(Throughput::Elements(COMMITS));
        let (_dir, store, file) = new_store(pages);
        (0..COMMITS).for_each(|_| commit(&store, &file, &mut rng));
        group.bench_function(format!("replay/{pages}-pages"), |bencher| {
            bencher.iter_custom(|runs| (0..runs).map(|_| time_replay(&store)).sum());
        });
    }
}

criterion_group!(benches, store);
criterion_main!(benches);
