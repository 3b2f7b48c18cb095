//! Random workloads with crashes in between, against the model, on every arm of the log.

use pagecache::fs::{SimDisk, Survivors};
use quickcheck::{Gen, QuickCheck};
use wal::reference::Arm;

use crate::support::{DIR, log, options, reboot};
use crate::workload::{Oracle, Run, State};

/// Each life is a number of steps, and whether a power cut or a kill ends it.
fn agrees_with_model(arm: Option<Arm>, seed: u64, lives: &[(u8, bool)]) -> bool {
    let log = arm.into_iter().fold(log(), wal::LogOptions::reference);
    let options = |disk: &SimDisk| {
        options(disk).log(log.clone()).checking(seed.is_multiple_of(2)).checkpoint_bytes(6000)
    };
    let mut disk = SimDisk::new(seed);
    let mut run = Run::new(options(&disk), seed);
    for (life, &(steps, power_cut)) in lives.iter().enumerate() {
        run.steps(usize::from(steps % 40)).unwrap();
        if State::of(&run.store).unwrap() != run.state {
            return false;
        }
        let oracle = run.oracle();
        disk = if power_cut { reboot(&disk, Survivors::random()) } else { disk.restart() };
        let store = options(&disk).open(DIR).unwrap();
        run = Run::resume(store, options(&disk), seed.wrapping_add(life as u64 + 1)).unwrap();
        let allowed =
            if power_cut { Oracle::allows_after_power_cut } else { Oracle::allows_after_kill };
        if !allowed(&oracle, &run.state) {
            return false;
        }
    }
    true
}

macro_rules! on_arm {
    ($name:ident, $arm:expr) => {
        mod $name {
            use super::*;

            #[test]
            fn a_store_agrees_with_its_model_through_crashes() {
                let property: fn(u64, Vec<(u8, bool)>) -> bool =
                    |seed, lives| agrees_with_model($arm, seed, &lives);
                QuickCheck::new()
                    .rng(Gen::from_size_and_seed(12, 5))
                    .tests(100)
                    .quickcheck(property);
            }
        }
    };
}

on_arm!(baseline, Some(Arm::Baseline));
on_arm!(tuned, None);
