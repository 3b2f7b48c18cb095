//! A long change on a primary, cut at every I/O.

use fastrand::Rng;
use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors, Unsynced};
use wal::{Durability, Logging};

use crate::contents::Contents;
use crate::long_workload::{LongRun, OUTCOMES, Outcome, spilling};
use crate::support::*;
use crate::workload::moments;

/// The states that a crash may leave.
type Allowed = Vec<Vec<Contents>>;

/// The disk before each change that the workload makes to it.
fn crashes(seed: u64, outcome: Outcome) -> Vec<(SimDisk, Allowed)> {
    let disk = SimDisk::new(seed);
    let mut run = LongRun::new(&disk, seed);
    let (noted, history) = (run.history.clone(), run.history.clone());
    let note = move || {
        let history = noted.lock().unwrap();
        (history.synced, history.states.len())
    };
    let moments = moments(&disk, note, || run.play(outcome));
    let states = &history.lock().unwrap().states;
    let allowed = |(synced, done)| states.iter().take(done + 1).skip(synced).map(|it| it.1.clone());
    moments.into_iter().map(|(disk, span)| (disk, allowed(span).collect())).collect()
}

/// What recovery finds. The disk then dies, so that dropping the store does not close it.
fn recover(disk: &SimDisk) -> Vec<Contents> {
    let store = spilling(disk).open(DIR).unwrap();
    let found = Contents::of_all(&store);
    disk.kill();
    found
}

fn sparing(is_spared: fn(&str) -> bool) -> Survivors {
    Survivors::chosen(move |change| match change {
        Unsynced::Sector { path, .. } | Unsynced::Length(path) | Unsynced::Name(path) => {
            is_spared(&path.to_string_lossy())
        }
        _ => false,
    })
}

#[test]
fn a_power_cut_at_any_io_leaves_all_of_a_long_change_or_nothing() {
    let choices = [
        Survivors::random(),
        Survivors::none(),
        sparing(|path| path.contains("/log")),
        sparing(|path| !path.contains("/log")),
    ];
    for (seed, outcome) in [(0, Outcome::Commit), (1, Outcome::RollBack), (2, Outcome::RollBack)] {
        for (at, (disk, allowed)) in crashes(seed, outcome).into_iter().enumerate() {
            for survivors in choices.clone() {
                let found = recover(&reboot(&disk.fork(at as u64), survivors));
                assert!(allowed.contains(&found), "seed {seed}, I/O {at}: {found:?}");
            }
        }
    }
}

#[test]
fn a_read_only_open_after_a_kill_shows_what_recovery_then_keeps_for_good() {
    for outcome in OUTCOMES {
        for (at, (disk, allowed)) in crashes(3, outcome).into_iter().enumerate() {
            let before = snapshot(&disk, DIR);
            let seen = Contents::of_all(&spilling(&disk).read_only(true).open(DIR).unwrap());
            assert!(allowed.contains(&seen), "{outcome:?}, I/O {at}: {seen:?}");
            assert!(snapshot(&disk, DIR) == before, "{outcome:?}, I/O {at}");
            assert_eq!(recover(&disk), seen, "{outcome:?}, I/O {at}");
            assert_eq!(recover(&reboot(&disk, Survivors::random())), seen, "{outcome:?}, I/O {at}");
        }
    }
}

#[test]
fn a_second_power_cut_at_any_io_of_the_rollback_in_recovery_changes_nothing() {
    for outcome in OUTCOMES {
        for (at, (disk, allowed)) in crashes(4, outcome).into_iter().enumerate().step_by(11) {
            let disk = if at % 3 == 0 { disk } else { reboot(&disk, Survivors::random()) };
            for (again, (disk, ())) in
                moments(&disk, || (), || _ = recover(&disk)).iter().enumerate()
            {
                let found = recover(&reboot(disk, Survivors::random()));
                assert!(allowed.contains(&found), "{outcome:?}, I/Os {at} and {again}: {found:?}");
            }
        }
    }
}

#[test]
fn recovery_rolls_back_on_a_full_disk() {
    for (at, (disk, allowed)) in crashes(5, Outcome::RollBack).into_iter().enumerate().step_by(3) {
        disk.set_capacity(disk.used_bytes());
        assert!(allowed.contains(&recover(&disk)), "I/O {at}");
    }
}

#[test]
fn a_store_goes_through_one_cut_long_change_after_another() {
    for seed in 0..12 {
        let (mut disk, rng) = (SimDisk::new(seed), &mut Rng::with_seed(seed));
        let mut store = spilling(&disk).open(DIR).unwrap();
        let mut base = Contents::create(&store, "main", Logging::Logged, rng).1;
        for round in 0..12 {
            let file = store.file("main").unwrap();
            (0..rng.u8(..4)).for_each(|_| base.step_or_cut(&file, rng).unwrap());
            store.wait(store.position(), Durability::Sync).unwrap();
            let fault = if rng.bool() { Fault::Kill } else { Fault::PowerCut(Survivors::random()) };
            disk.inject(Ios::changes().nth(rng.u64(..80)), fault);
            let (mut own, mut may_commit) = (base.clone(), false);
            let mut attempt = || {
                let long = store.long_change()?;
                let joined = long.join(&file)?;
                for _ in 0..rng.u8(..16) {
                    if rng.u8(..8) == 0 { store.checkpoint()? } else { own.step(&joined, rng)? }
                }
                may_commit = rng.bool();
                if may_commit { long.commit().map(drop) } else { long.roll_back() }
            };
            let has_ended = attempt().is_ok();
            assert!(has_ended || disk.has_crashed(), "seed {seed}, round {round}");
            disk = if rng.bool() { disk.restart() } else { reboot(&disk, Survivors::random()) };
            store = spilling(&disk).open(DIR).unwrap();
            let found = Contents::of(&store.file("main").unwrap());
            let is_right = match may_commit {
                true => found == own || !has_ended && found == base,
                false => found == base,
            };
            assert!(is_right, "seed {seed}, round {round}");
            base = found;
        }
    }
}

#[test]
fn a_failure_of_any_io_in_a_rollback_leaves_it_to_the_next_open() {
    for nth in 0.. {
        let (disk, rng) = (SimDisk::new(nth), &mut Rng::with_seed(0));
        let store = spilling(&disk).open(DIR).unwrap();
        let (file, base) = Contents::create(&store, "main", Logging::Logged, rng);
        store.checkpoint().unwrap();
        let long = store.long_change().unwrap();
        let own = long.join(&file).unwrap();
        base.clone().steps(&own, rng, 20);
        own.grow_free().unwrap();
        let fault = disk.inject(Ios::all().nth(nth), Fault::Fail);
        let outcome = long.roll_back();
        disk.heal();
        match outcome {
            Ok(()) => assert_eq!(Contents::of(&file), base, "I/O {nth}"),
            Err(_) => assert!(!store.is_writable(), "I/O {nth}"),
        }
        assert_eq!(recover(&reboot(&disk, Survivors::random())), [base], "I/O {nth}");
        if fault.strikes() == 0 {
            return assert!(nth > 10);
        }
    }
}

#[test]
fn a_step_that_any_io_or_a_full_disk_refuses_leaves_no_trace_in_either_outcome() {
    let mut refusals = 0;
    for seed in 0..200 {
        let (disk, rng) = (SimDisk::new(seed), &mut Rng::with_seed(seed));
        let store = spilling(&disk).open(DIR).unwrap();
        let (file, base) = Contents::create(&store, "main", Logging::Logged, rng);
        store.checkpoint().unwrap();
        let long = store.long_change().unwrap();
        let (own, mut written) = (long.join(&file).unwrap(), base.clone());
        match seed % 3 {
            0 => disk.set_capacity(disk.used_bytes() + rng.u64(..20) * 4096),
            1 => {
                _ = disk.inject(Ios::all().path_contains("scratch").nth(rng.u64(..6)), Fault::Fail)
            }
            _ => _ = disk.inject(Ios::of(IoKind::Read).nth(rng.u64(..8)), Fault::Fail),
        }
        refusals += (0..30).filter(|_| written.step(&own, rng).is_err()).count();
        disk.heal();
        assert_eq!([&file, &own].map(Contents::of), [base.clone(), written.clone()], "seed {seed}");
        let ended = if rng.bool() {
            long.commit().map(|_| written)
        } else {
            long.roll_back().map(|()| base)
        };
        let ended = [ended.unwrap()];
        assert_eq!(Contents::of_all(&store), ended, "seed {seed}");
        assert_eq!(recover(&reboot(&disk, Survivors::random())), ended, "seed {seed}");
    }
    assert!(refusals > 100, "{refusals}");
}
