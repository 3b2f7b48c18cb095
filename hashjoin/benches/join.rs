//! Building and probing a table of plain rows, in and beyond the processor's caches.

use criterion::{BenchmarkId, Criterion, Throughput};
use hashjoin::plain::Plain;
use hashjoin::{Join, JoinOptions, Result, Table};

fn build(keys: &[u64]) -> Result<Table<Plain<u64>>> {
    let mut builder = Join::plain::<u64>(JoinOptions::new())?.builder();
    builder.insert_slice(keys, keys)?;
    builder.finish()
}

fn probe(table: &Table<Plain<u64>>, keys: &[u64]) -> Result<usize> {
    let (mut prober, mut rows) = (table.prober(), 0);
    for keys in keys.chunks(4096) {
        prober.push_slice(keys, keys)?;
        while let Some(matches) = prober.next_batch()? {
            rows += matches.len();
        }
    }
    Ok(rows)
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("plain");
    for rows in [10_000, 2_000_000] {
        let mut rng = fastrand::Rng::with_seed(1);
        let keys: Vec<_> = (0..rows).map(|_| rng.u64(..)).collect();
        let table = build(&keys)?;
        group.throughput(Throughput::Elements(rows));
        group.bench_function(BenchmarkId::new("build", rows), |it| {
            it.iter(|| build(&keys).unwrap())
        });
        group.bench_function(BenchmarkId::new("probe", rows), |it| {
            it.iter(|| assert_eq!(probe(&table, &keys).unwrap(), keys.len()));
        });
    }
    group.finish();
    criterion.final_summary();
    Ok(())
}
