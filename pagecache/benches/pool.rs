//! The cost of a hit, a change and a miss.

use criterion::Criterion;
use pagecache::fs::Access;
use pagecache::{FileId, PAGE_BYTES, PageId, PageNo, PoolOptions};

const FILE: FileId = FileId::new(1);
const FRAMES: u32 = 1024;
const PAGES: u32 = 8 * FRAMES;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let pool = PoolOptions::new().memory_bytes(FRAMES as usize * PAGE_BYTES).build()?;
    pool.open_file(FILE, dir.path().join("pages"), Access::CreateNew)?;
    pool.extend(FILE, PAGES)?;
    for number in 0..PAGES {
        pool.overwrite(PageId::new(FILE, PageNo::new(number)))?.body_mut().fill(1);
    }
    pool.flush()?;

    let mut rng = fastrand::Rng::with_seed(1);
    let mut below = |pages| PageId::new(FILE, PageNo::new(rng.u32(..pages)));
    Criterion::default()
        .configure_from_args()
        .bench_function("miss", |b| b.iter(|| pool.read(below(PAGES)).unwrap()[0]))
        .bench_function("hit", |b| b.iter(|| pool.read(below(FRAMES / 2)).unwrap()[0]))
        .bench_function("change", |b| {
            b.iter(|| pool.write(below(FRAMES / 2)).unwrap().body_mut()[0] ^= 1);
        })
        .final_summary();
    Ok(())
}
