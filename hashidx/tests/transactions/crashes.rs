//! Large writes that a power cut, a kill or a promotion interrupts.

use hashidx::{Durability, HashIndex};
use pagecache::Lsn;
use pagecache::fs::{Fault, Ios, SimDisk, Survivors};
use wal::Store;

use crate::support::{DIR, Model, Setup, assert_sound};
use crate::ways::{Rows, Way, prefill};
use crate::world::{World, models_of, open_both};

in_every_way!(
    a_crash_before_any_io_leaves_all_rows_or_none,
    a_standby_shows_all_rows_or_none_wherever_its_log_ends,
    a_standby_that_crashes_before_any_io_has_all_rows_or_none,
);

struct Scene {
    world: World,
    rows: Rows,
    before: [Model; 2],
    after: [Model; 2],
}

impl Scene {
    /// The write outgrows the cache and the memory for old pages, and spans checkpoints.
    fn new(way: Way) -> Self {
        let world = World::with_store(Setup::tuned().cache_pages(24), |store| {
            store
                .checkpoint_bytes(32 << 10)
                .snapshot_memory_bytes(32 << 10)
                .durability(Durability::Sync)
        });
        let before = prefill(&world, 150);
        let rows = Rows::new(50..50 + 500 / way.indexes() as u64, 1);
        Self { after: way.predict(&rows, &before), world, rows, before }
    }

    /// Returns whether the rows are there.
    #[track_caller]
    fn assert_all_or_none(&self, indexes: &[HashIndex; 2]) -> bool {
        let found = models_of(indexes);
        assert!(found == self.before || found == self.after, "a part of the write shows");
        for (index, model) in indexes.iter().zip(&found) {
            assert_sound(index);
            assert_eq!(index.len().unwrap(), model.len());
        }
        found == self.after
    }

    fn reopen(&self, disk: &SimDisk) -> Result<Store, wal::StoreError> {
        self.world.setup.store_options(disk).open(DIR)
    }
}

fn crash(disk: &SimDisk, is_kill: bool) -> SimDisk {
    if is_kill {
        disk.kill()
    } else {
        disk.cut_power(Survivors::random())
    }
    disk.restart()
}

fn a_crash_before_any_io_leaves_all_rows_or_none(way: Way) {
    let scene = Scene::new(way);
    let World { setup, disk, store, .. } = &scene.world;
    let (checkpoints, forks) = (store.stats().checkpoints, disk.fork_before(Ios::changes()));
    way.write(&scene.world, &scene.rows).unwrap();
    assert!(store.stats().checkpoints >= checkpoints + 2);
    let acknowledged = disk.fork(0);
    disk.heal();

    let mut crashes = 0;
    for fork in forks.try_iter() {
        println!("I/O {crashes}");
        for is_kill in [false, true] {
            let mut disk = crash(&fork.fork(crashes), is_kill);
            if crashes % 4 == u64::from(is_kill) {
                // A second crash, in the rollback.
                disk.inject(Ios::changes().nth(crashes % 23), Fault::PowerCut(Survivors::random()));
                drop(scene.reopen(&disk));
                disk.heal();
                disk = crash(&disk, false);
            }
            scene.assert_all_or_none(&open_both(*setup, &scene.reopen(&disk).unwrap()));
        }
        crashes += 1;
    }
    assert!(crashes > 30, "{crashes}");
    acknowledged.cut_power(Survivors::none());
    let store = scene.reopen(&acknowledged.restart()).unwrap();
    assert!(scene.assert_all_or_none(&open_both(*setup, &store)));
}

fn a_standby_shows_all_rows_or_none_wherever_its_log_ends(way: Way) {
    const STOPS: u64 = 12;
    let scene = Scene::new(way);
    let (world, disk) = (&scene.world, scene.world.back_up());
    let (standby, indexes) = world.open_standby(&disk);
    world.ship_to(&standby);
    let start = world.store.position().get();
    way.write(world, &scene.rows).unwrap();
    let bytes = world.store.position().get() - start;

    let snapshot = indexes[0].snapshot();
    for stop in 1..=STOPS {
        let log = world.store.ship(standby.position().unwrap()).unwrap();
        standby.apply_until(log, Lsn::new(start + bytes * stop / STOPS)).unwrap();
        let is_there = scene.assert_all_or_none(&indexes);
        assert!(is_there == (stop == STOPS), "at {stop}");

        let (promoted, indexes) = world.open_standby(&crash(&disk.fork(stop), false));
        promoted.promote().unwrap();
        assert_eq!(scene.assert_all_or_none(&indexes), is_there);
        indexes[0].insert(b"one", b"more").unwrap();
    }
    assert!(snapshot.scan().map(Result::unwrap).collect::<Model>() == scene.before[0]);
}

fn a_standby_that_crashes_before_any_io_has_all_rows_or_none(way: Way) {
    let scene = Scene::new(way);
    let (world, disk) = (&scene.world, scene.world.back_up());
    let (standby, _) = world.open_standby(&disk);
    world.ship_to(&standby);
    way.write(world, &scene.rows).unwrap();
    let forks = disk.fork_before(Ios::changes());
    world.ship_to(&standby);
    disk.heal();

    let mut crashes = 0;
    for fork in forks.try_iter() {
        println!("I/O {crashes}");
        let (standby, indexes) = world.open_standby(&crash(&fork, crashes % 3 == 0));
        let is_there = scene.assert_all_or_none(&indexes);
        if crashes % 2 == 0 {
            world.ship_to(&standby);
        } else {
            standby.promote().unwrap();
        }
        assert_eq!(scene.assert_all_or_none(&indexes), is_there || crashes % 2 == 0);
        crashes += 1;
    }
    assert!(crashes > 10, "{crashes}");
}
