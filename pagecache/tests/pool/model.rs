//! Random sequences of calls, compared with vectors.

use std::sync::Arc;

use pagecache::fs::{Access, SimDisk, Survivors};
use pagecache::{Error, FileId, PAGE_BYTES, PageId, PageNo, Pool};
use quickcheck::{Arbitrary, Gen, QuickCheck};

use crate::support::*;

const FILES: usize = 2;
const PAGES_MAX: u32 = 24;
const FRAMES_MAX: usize = 20;

#[derive(Clone, Copy, Debug)]
enum Op {
    Read,
    Write,
    Overwrite,
    OverwriteNothing,
    Scan,
    ReadAhead,
    Extend,
    Truncate,
    Replace,
    Resize,
    FlushAndCutPower,
}

#[derive(Clone, Debug)]
struct Step {
    op: Op,
    file: usize,
    number: u32,
}

impl Arbitrary for Step {
    fn arbitrary(g: &mut Gen) -> Self {
        use Op::*;
        let common = [Read, Write, Write, Overwrite, Extend];
        let rare = [OverwriteNothing, Scan, ReadAhead, Truncate, Replace, Resize, FlushAndCutPower];
        let ops = if u8::arbitrary(g) % 5 == 0 { &rare[..] } else { &common[..] };
        let (file, number) = (usize::arbitrary(g) % FILES, u32::arbitrary(g) % PAGES_MAX);
        Self { op: *g.choose(ops).unwrap(), file, number }
    }
}

struct Run {
    disk: SimDisk,
    pool: Pool,
    files: [Vec<u64>; FILES],
}

fn open(disk: &SimDisk, strict: bool) -> Pool {
    let options = options(disk, 5).memory_bytes_max(FRAMES_MAX * PAGE_BYTES);
    let options = if strict {
        StrictTable::default().plug_into(options.lookup_cache(false))
    } else {
        options
    };
    // With a log, dropping the pool does not hide a missing flush.
    let pool = options.log(Arc::new(FakeLog::default())).build().unwrap();
    for file in (0..FILES as u32).map(FileId::new) {
        pool.open_file(file, format!("/{file}"), Access::Create).unwrap();
    }
    pool
}

impl Run {
    fn step(&mut self, step: &Step, fresh: u64) {
        let (pool, model) = (&self.pool, &mut self.files[step.file]);
        let (file, number) = (FileId::new(step.file as u32), step.number);
        let (page, index) = (PageId::new(file, PageNo::new(number)), number as usize);
        match step.op {
            Op::Read | Op::Write | Op::Overwrite | Op::OverwriteNothing if index >= model.len() => {
                assert!(matches!(pool.write(page), Err(Error::OutOfRange { .. })));
            }
            Op::Read => assert_eq!(get(pool, page).unwrap(), model[index]),
            Op::Write | Op::Overwrite => {
                let guard =
                    if let Op::Write = step.op { pool.write(page) } else { pool.overwrite(page) };
                stamp(guard.unwrap().body_mut(), fresh);
                model[index] = fresh;
            }
            Op::OverwriteNothing => drop(pool.overwrite(page).unwrap()),
            Op::Scan => self.compare(step.file),
            Op::ReadAhead => pool.read_ahead(file, range(number..PAGES_MAX)).unwrap(),
            Op::Extend => {
                pool.extend(file, number).unwrap();
                model.resize(index.max(model.len()), 0);
            }
            Op::Truncate => {
                pool.truncate(file, number).unwrap();
                model.truncate(index);
            }
            Op::Replace => {
                pool.drop_file(file).unwrap();
                self.disk.file_system().remove(format!("/{file}").as_ref()).unwrap();
                pool.open_file(file, format!("/{file}"), Access::CreateNew).unwrap();
                model.clear();
            }
            Op::Resize => pool.resize((1 + index % FRAMES_MAX) * PAGE_BYTES).unwrap(),
            Op::FlushAndCutPower => {
                pool.flush().unwrap();
                self.disk.cut_power(Survivors::random());
                self.disk = self.disk.restart();
                self.pool = open(&self.disk, number % 2 == 0);
            }
        }
        assert!(self.pool.stats().cached_pages <= self.pool.frames());
    }

    fn compare(&self, index: usize) {
        let file = FileId::new(index as u32);
        let pages = self.pool.scan(file, range(0..self.pool.page_count(file).unwrap()));
        assert_eq!(pages.map(|page| value(&page.unwrap())).collect::<Vec<_>>(), self.files[index]);
    }
}

#[test]
fn a_pool_behaves_like_vectors_of_pages() {
    fn check(steps: Vec<Step>, strict: bool) {
        let disk = SimDisk::new(steps.len() as u64);
        let mut run = Run { pool: open(&disk, strict), disk, files: Default::default() };
        steps.iter().zip(1..).for_each(|(step, fresh)| run.step(step, fresh));
        (0..FILES).for_each(|file| run.compare(file));
        assert_eq!(run.pool.stats().latched_pages, 0);
    }
    QuickCheck::new().rng(Gen::from_size_and_seed(300, 1)).tests(200).quickcheck(check as fn(_, _));
}
