//! Limits, and disks that fail.

use std::io;
use std::path::Path;
use std::sync::Arc;

use hashjoin::plain::Rows;
use hashjoin::{Error, Join, JoinKind, JoinOptions, Side};
use pagecache::fs::{Fault, IoKind, Ios, SimDisk};

use crate::model::{Case, TINY_BUDGET, integer_batches, keys, rows_of, run};

on_every_arm!(too_many_build_rows_are_refused);

fn too_many_build_rows_are_refused(arm: JoinOptions) {
    let join = Join::plain(arm.build_rows_max(2500)).unwrap();
    assert!(run(&join, &keys(0..2500), &keys(0..3000)).is_ok());
    let refusal = run(&join, &keys(0..2501), &[]).unwrap_err();
    assert!(matches!(refusal, Error::TooManyRows { rows_max: 2500, .. }));
}

#[test]
fn too_small_a_budget_names_one_that_will_do() {
    let plan = |bytes| Join::plain::<str>(JoinOptions::new().threads(3).budget_bytes(bytes));
    let Err(Error::BudgetTooSmall { needed_bytes, .. }) = plan(0) else { panic!() };
    assert!(plan(needed_bytes - 1).is_err());

    let giant = "x".repeat(100_000);
    let insert = |bytes| plan(bytes).unwrap().builder().insert(&giant, 0);
    let Err(Error::BudgetTooSmall { needed_bytes, .. }) = insert(needed_bytes) else { panic!() };
    insert(needed_bytes).unwrap();
}

#[test]
fn a_row_too_wide_for_the_budget_is_joined_if_that_is_allowed() {
    let options = JoinOptions::new().budget_bytes(TINY_BUDGET).admits_wide_rows(true);
    let giants = ["x", "y"].map(|letter| letter.repeat(2 * TINY_BUDGET));
    let side = || ["a", &giants[0], "b", &giants[1]].into_iter().zip(0..).collect();
    let join = Join::plain::<str>(options).unwrap();
    let batches = join.stream([Ok::<_, Error>(side())], [Ok(side())]);
    let mut rows: Vec<_> =
        batches.flat_map(|it| rows_of(&it.unwrap()).collect::<Vec<_>>()).collect();
    rows.sort_unstable();
    assert!(rows.into_iter().eq((0..4).map(|row| (Some(row), Some(row), None))));
}

#[test]
fn a_thread_too_many_for_the_budget_is_refused_and_loses_nothing() {
    let join = Join::plain::<i64>(JoinOptions::new().budget_bytes(TINY_BUDGET)).unwrap();
    let mut first = join.builder();
    let mut second = first.fork();
    first.insert(&1, 1).unwrap();
    assert!(matches!(second.insert(&2, 2), Err(Error::TooManyThreads { threads: 1, .. })));
    first.close().unwrap();
    second.insert(&2, 2).unwrap();
    assert_eq!(second.finish().unwrap().stats().build_rows, 2);
}

#[test]
fn contradictory_options_are_refused() {
    let not_in = JoinOptions::new().kind(JoinKind::NullAwareAnti(Side::Left));
    for options in
        [not_in.clone().threads(0), not_in.clone().batch_rows(0), not_in.nulls_equal(true)]
    {
        assert!(matches!(Join::plain::<i64>(options), Err(Error::Invalid(_))));
    }
}

/// It splits a partition again, and joins another in chunks with flags on disk.
fn spilling_case() -> Case {
    let left = keys((0..14_000).map(|row| if row % 4 == 0 { 0 } else { row }));
    Case {
        kind: JoinKind::Full,
        left,
        right: keys(0..40),
        budget: Some(TINY_BUDGET),
        ..Case::default()
    }
}

fn on(disk: &SimDisk) -> JoinOptions {
    JoinOptions::new().seed(1).file_system(disk.file_system()).spill_dir("/")
}

fn failure(case: &Case, options: &JoinOptions) -> Error {
    run(&case.plain_join(case.options(options)), &case.left, &case.right).map(drop).unwrap_err()
}

#[test]
fn a_failure_of_any_spill_call_is_returned_and_leaves_nothing() {
    let (case, sound) = (spilling_case(), SimDisk::new(0));
    let stats = case.check(&on(&sound));
    assert!(stats.spill_levels > 1 && stats.chunked_partitions > 0);
    assert_eq!(sound.used_bytes(), 0);
    for nth in 0..sound.count(Ios::all()) {
        let disk = SimDisk::new(0);
        disk.inject(Ios::all().nth(nth), Fault::Fail);
        assert!(matches!(failure(&case, &on(&disk)), Error::Io { .. }), "call {nth}");
        assert_eq!(disk.used_bytes(), 0);
    }
}

#[test]
fn short_reads_and_writes_lose_nothing() {
    let disk = SimDisk::new(0);
    let short = disk.inject(Ios::of(IoKind::Write).or(IoKind::Read), Fault::Short);
    spilling_case().check(&on(&disk));
    assert!(short.strikes() > 0);
}

#[test]
fn a_full_disk_is_named_as_the_cause_whichever_thread_meets_it() {
    let disk = SimDisk::new(0);
    disk.set_capacity(100_000);
    let case = Case { extra_threads: 2, ..spilling_case() };
    assert!(matches!(failure(&case, &on(&disk)), Error::DiskFull { .. }));
    assert_eq!(disk.used_bytes(), 0);
}

#[test]
fn a_missing_spill_directory_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let error = failure(&spilling_case(), &JoinOptions::new().spill_dir(dir.path().join("gone")));
    assert!(matches!(&error, Error::Io { source, .. } if source.kind() == io::ErrorKind::NotFound));
    assert!(error.to_string().contains("gone"));
}

#[test]
fn cancelling_frees_the_spill_files() {
    let (case, disk) = (spilling_case(), SimDisk::new(0));
    let join = case.plain_join(case.options(&on(&disk)));
    let mut stream = join.stream(integer_batches(&case.left), integer_batches(&case.right));
    stream.next().unwrap().unwrap();
    assert!(disk.used_bytes() > 0);
    drop(stream);
    assert_eq!(disk.used_bytes(), 0);
}

#[test]
fn an_error_of_the_sink_or_an_input_stops_every_thread() {
    let join = Join::plain::<i64>(JoinOptions::new().threads(3)).unwrap();
    let one = || Ok([(1, 1)].into_iter().collect::<Rows<i64>>());
    let outcome = join.run([one()], std::iter::repeat_with(one), |_| Err(Error::Invalid("sink")));
    assert!(matches!(outcome, Err(Error::Invalid("sink"))));

    let failing = [Err(Error::Invalid("input"))].into_iter().chain(std::iter::repeat_with(one));
    assert!(matches!(join.run(failing, [], |_| Ok(())), Err(Error::Invalid("input"))));
}

/// Flips a bit in everything that is read from its scratch files.
#[derive(Debug)]
struct Rotten<T>(T);

mod rot {
    use std::ffi::OsString;

    use pagecache::fs::{Access, Caching, File, FileSystem, Sharing};

    use super::{Arc, Path, Rotten, io};

    macro_rules! forward {
        ($($name:ident($($arg:ident: $of:ty),*) -> $output:ty;)*) => {$(
            fn $name(&self, $($arg: $of),*) -> io::Result<$output> {
                self.0.$name($($arg),*)
            }
        )*};
    }

    impl FileSystem for Rotten<Arc<dyn FileSystem>> {
        fn scratch(&self, dir: &Path) -> io::Result<Box<dyn File>> {
            Ok(Box::new(Rotten(self.0.scratch(dir)?)))
        }

        forward! {
            open(path: &Path, access: Access, caching: Caching) -> Box<dyn File>;
            create_dir(path: &Path) -> ();
            list(dir: &Path) -> Vec<OsString>;
            rename(from: &Path, to: &Path) -> ();
            remove(path: &Path) -> ();
            sync_dir(dir: &Path) -> ();
        }
    }

    impl File for Rotten<Box<dyn File>> {
        fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
            self.0.read_at(into, offset).inspect(|&len| into[len / 2] ^= 4)
        }

        forward! {
            write_at(bytes: &[u8], offset: u64) -> usize;
            size() -> u64;
            set_size(bytes: u64) -> ();
            allocate(offset: u64, bytes: u64) -> ();
            sync() -> ();
            try_lock(sharing: Sharing) -> bool;
        }
    }
}

#[test]
fn a_flipped_bit_in_a_spill_file_is_caught() {
    let disk = SimDisk::new(0);
    let options = on(&disk).file_system(Arc::new(Rotten(disk.file_system())));
    assert!(matches!(failure(&spilling_case(), &options), Error::SpillDamaged { .. }));
}
