//! What both file systems promise.

use std::io::{ErrorKind, IoSlice};
use std::path::Path;
use std::thread;

use fastrand::Rng;
use pagecache::fs::{Access, Caching, FileSystem, OsFileSystem, Sharing, SimDisk};

use crate::open;

fn on_both(check: impl Fn(&dyn FileSystem, &Path)) {
    check(&OsFileSystem, tempfile::tempdir().unwrap().path());
    check(&SimDisk::new(0), Path::new("/"));
}

#[test]
fn a_file_behaves_like_a_vector_of_bytes() {
    on_both(|fs, dir| {
        let file = open(fs, dir.join("f"), Access::CreateNew);
        let (mut rng, mut model) = (Rng::with_seed(1), Vec::new());
        for _ in 0..500 {
            let (at, len) = (rng.usize(..20_000), rng.usize(1..9000));
            let step = rng.u8(..4);
            model.resize(if step == 0 { at } else { model.len().max(at + len) }, 0);
            match step {
                0 => file.set_size(at as u64).unwrap(),
                1 => file.allocate(at as u64, len as u64).unwrap(),
                _ => {
                    rng.fill(&mut model[at..at + len]);
                    let (front, back) = model[at..at + len].split_at(rng.usize(..len));
                    let mut parts = [front, &[], back].map(IoSlice::new);
                    file.write_all_vectored_at(&mut parts, at as u64).unwrap();
                }
            }
            let (from, mut found) = (rng.usize(..=model.len()), vec![9; 30_000]);
            let read = file.read_full_at(&mut found, from as u64).unwrap();
            assert!(found[..read] == model[from..]);
            assert_eq!(file.size().unwrap(), model.len() as u64);
        }
    });
}

#[test]
fn misuse_of_names_gets_the_usual_error() {
    on_both(|fs, dir| {
        let refusal =
            |name, access| fs.open(&dir.join(name), access, Caching::Cached).unwrap_err().kind();
        fs.create_dir(&dir.join("d")).unwrap();
        open(fs, dir.join("f"), Access::Create);

        assert_eq!(refusal("gone", Access::Read), ErrorKind::NotFound);
        assert_eq!(refusal("gone", Access::Write), ErrorKind::NotFound);
        assert_eq!(refusal("gone/f", Access::Create), ErrorKind::NotFound);
        assert_eq!(refusal("f", Access::CreateNew), ErrorKind::AlreadyExists);
        let below_a_file = refusal("f/f", Access::Create);
        let is_as_on_windows = cfg!(windows) && below_a_file == ErrorKind::NotFound;
        assert!(below_a_file == ErrorKind::NotADirectory || is_as_on_windows, "{below_a_file}");
        assert_eq!(refusal("d", Access::Write), ErrorKind::IsADirectory);
        assert_eq!(refusal("d", Access::CreateNew), ErrorKind::AlreadyExists);
        assert_eq!(fs.create_dir(&dir.join("d")).unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert_eq!(fs.list(&dir.join("f")).unwrap_err().kind(), ErrorKind::NotADirectory);
        assert_eq!(fs.remove(&dir.join("gone")).unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(fs.sync_dir(&dir.join("gone")).unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(fs.scratch(&dir.join("gone")).unwrap_err().kind(), ErrorKind::NotFound);
        assert!(open(fs, dir.join("f"), Access::Read).write_at(b"x", 0).is_err());
    });
}

#[test]
fn an_open_file_outlives_its_name() {
    on_both(|fs, dir| {
        let (old, new) = (dir.join("old"), dir.join("new"));
        let replaced = open(fs, &old, Access::Create);
        replaced.write_all_at(b"old", 0).unwrap();
        open(fs, &new, Access::Create).write_all_at(b"newer", 0).unwrap();
        fs.rename(&new, &old).unwrap();
        fs.sync_dir(dir).unwrap();

        assert_eq!(fs.list(dir).unwrap(), ["old"]);
        assert_eq!(open(fs, &old, Access::Create).size().unwrap(), 5);
        assert_eq!(replaced.size().unwrap(), 3);
    });
}

#[test]
fn the_name_of_a_removed_file_is_free_while_the_file_is_open() {
    on_both(|fs, dir| {
        let removed = open(fs, dir.join("f"), Access::CreateNew);
        fs.remove(&dir.join("f")).unwrap();
        assert!(fs.list(dir).unwrap().is_empty());
        removed.write_all_at(b"old", 0).unwrap();
        assert_eq!(open(fs, dir.join("f"), Access::CreateNew).size().unwrap(), 0);
        assert_eq!(removed.size().unwrap(), 3);
        drop(removed);
        assert_eq!(fs.list(dir).unwrap(), ["f"]);
    });
}

#[test]
fn a_file_that_is_open_for_reading_can_be_synced() {
    on_both(|fs, dir| {
        open(fs, dir.join("f"), Access::CreateNew).write_all_at(b"unsynced", 0).unwrap();
        open(fs, dir.join("f"), Access::Read).sync().unwrap();
    });
}

#[test]
fn threads_that_share_a_file_each_get_their_own_offset() {
    on_both(|fs, dir| {
        let file = &open(fs, dir.join("f"), Access::CreateNew);
        thread::scope(|scope| {
            for owner in 0..4 {
                scope.spawn(move || {
                    for round in 0..200 {
                        let (offset, mut found) = ((round * 4 + owner) * 1000, [0; 1000]);
                        let written = [(round * 4 + owner) as u8; 1000];
                        file.write_all_at(&written, offset).unwrap();
                        assert_eq!(file.read_full_at(&mut found, offset).unwrap(), 1000);
                        assert!(found == written);
                    }
                    file.sync().unwrap();
                });
            }
        });
    });
}

#[test]
fn a_lock_keeps_nobody_from_reading_or_writing() {
    on_both(|fs, dir| {
        for sharing in [Sharing::Shared, Sharing::Exclusive] {
            let [holder, other] = [(); 2].map(|()| open(fs, dir.join("f"), Access::Create));
            assert!(holder.try_lock(sharing).unwrap());
            [&holder, &other].iter().for_each(|file| file.write_all_at(b"free", 0).unwrap());
            assert_eq!(other.read_full_at(&mut [0; 9], 0).unwrap(), 4);
        }
    });
}

#[test]
fn a_scratch_file_has_no_name() {
    on_both(|fs, dir| {
        let file = fs.scratch(dir).unwrap();
        file.write_all_at(b"spill", 10).unwrap();
        assert_eq!(file.size().unwrap(), 15);
        assert!(fs.list(dir).unwrap().is_empty());
    });
}

#[test]
fn a_lock_excludes_until_its_file_is_dropped() {
    on_both(|fs, dir| {
        let [first, second, third] = [(); 3].map(|()| open(fs, dir.join("f"), Access::Create));
        assert!(first.try_lock(Sharing::Shared).unwrap());
        assert!(second.try_lock(Sharing::Shared).unwrap());
        assert!(!third.try_lock(Sharing::Exclusive).unwrap());
        drop((first, second));
        assert!(third.try_lock(Sharing::Exclusive).unwrap());
        assert!(!open(fs, dir.join("f"), Access::Read).try_lock(Sharing::Shared).unwrap());
    });
}

#[test]
fn a_second_lock_on_one_open_file_is_refused_and_the_first_holds() {
    on_both(|fs, dir| {
        let [first, second] = [(); 2].map(|()| open(fs, dir.join("f"), Access::Create));
        assert!(first.try_lock(Sharing::Shared).unwrap());
        assert!(second.try_lock(Sharing::Shared).unwrap());
        let upgrade = first.try_lock(Sharing::Exclusive);
        drop(second);
        assert!(!open(fs, dir.join("f"), Access::Write).try_lock(Sharing::Exclusive).unwrap());
        assert_eq!(upgrade.unwrap_err().kind(), ErrorKind::InvalidInput);
    });
}

#[test]
fn an_open_directory_resolves_names_and_holds_a_lock() {
    on_both(|fs, parent| {
        fs.create_dir(&parent.join("d")).unwrap();
        let [dir, again] = [(); 2].map(|()| fs.open_dir(&parent.join("d")).unwrap());
        dir.create_dir("inner".as_ref()).unwrap();
        let inner = dir.open_dir("inner".as_ref()).unwrap();
        open(&*inner, "f", Access::CreateNew);
        inner.rename("f".as_ref(), "g".as_ref()).unwrap();
        inner.sync_dir("".as_ref()).unwrap();
        assert_eq!(inner.path(), parent.join("d/inner"));
        assert_eq!(fs.list(inner.path()).unwrap(), ["g"]);
        assert_eq!(inner.open_dir("g".as_ref()).unwrap_err().kind(), ErrorKind::NotADirectory);
        assert!(dir.free_bytes().unwrap() > 0);

        assert!(dir.try_lock(Sharing::Exclusive).unwrap());
        assert!(!again.try_lock(Sharing::Shared).unwrap());
        dir.unlock();
        assert!(again.try_lock(Sharing::Shared).unwrap() && dir.try_lock(Sharing::Shared).unwrap());
        assert!(inner.try_lock(Sharing::Exclusive).unwrap());

        let by_another_path = inner.open_dir("..".as_ref()).unwrap();
        drop(again);
        assert!(!by_another_path.try_lock(Sharing::Exclusive).unwrap());
        drop(dir);
        assert!(by_another_path.try_lock(Sharing::Exclusive).unwrap());
    });
}

#[test]
fn a_deallocated_range_reads_as_zeros() {
    on_both(|fs, dir| {
        let (file, mut model) = (open(fs, dir.join("f"), Access::CreateNew), vec![7; 100_000]);
        file.write_all_at(&model, 0).unwrap();
        file.deallocate(1000, 80_000).unwrap();
        model[1000..81_000].fill(0);
        let mut found = vec![9; 100_001];
        assert_eq!(file.read_full_at(&mut found, 0).unwrap(), model.len());
        assert!(found[..model.len()] == model);
    });
}

#[test]
fn a_mapping_writes_its_file_and_outlives_its_descriptor() {
    let check = |fs: &dyn FileSystem, dir: &Path| {
        let file = open(fs, dir.join("f"), Access::CreateNew);
        file.allocate(0, 5000).unwrap();
        assert_eq!(file.map(5001).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        let reader = open(fs, dir.join("f"), Access::Read);
        assert_eq!(reader.map(5000).unwrap_err().kind(), ErrorKind::PermissionDenied);

        let mut mapping = file.map(5000).unwrap();
        drop(file);
        mapping.write(&[7; 1000], 4000).unwrap();
        for offset in [4001, usize::MAX] {
            assert_eq!(
                mapping.write(&[8; 1000], offset).unwrap_err().kind(),
                ErrorKind::InvalidInput
            );
        }
        let mut found = [9; 6000];
        assert_eq!(reader.read_full_at(&mut found, 0).unwrap(), 5000);
        assert!(found[..4000] == [0; 4000] && found[4000..5000] == [7; 1000]);
    };
    check(&SimDisk::new(0), Path::new("/"));
    #[cfg(all(target_os = "linux", not(dbparts_portable)))]
    check(&OsFileSystem, tempfile::tempdir_in("/dev/shm").unwrap().path());
}
