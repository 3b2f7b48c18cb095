//! Random calls against a model.

use fastrand::Rng;
use pagecache::fs::SimDisk;
use quickcheck::{Arbitrary, Gen};

use crate::support::{Model, Setup};
use crate::workload::Call;

on_every_arm!(
    any_calls_agree_with_a_model,
    any_calls_agree_with_a_model_in_a_tiny_cache,
    any_calls_agree_with_a_model_when_all_keys_collide,
);

/// A call, as the seed that makes it, so that quickcheck can shrink a run by leaving calls out.
#[derive(Clone, Debug)]
struct Seed(u64);

impl Arbitrary for Seed {
    fn arbitrary(g: &mut Gen) -> Self {
        Self(u64::arbitrary(g))
    }
}

fn run(setup: Setup, seeds: &[Seed]) {
    let (mut disk, mut model) = (SimDisk::new(1), Model::default());
    for (round, seeds) in seeds.chunks(300).enumerate() {
        let index = setup.open(&disk);
        for Seed(seed) in seeds {
            let call = Call::random(&mut Rng::with_seed(*seed), index.batch_max().min(60));
            call.run(&index, &mut model).unwrap();
        }
        setup.assert_holds(&index, &model);
        assert_eq!(index.stats().unwrap().failed_upkeep, 0);
        if round % 2 == 0 {
            index.store().wait(index.store().position(), hashidx::Durability::Written).unwrap();
            disk.kill();
        }
        drop(index);
        disk = if round % 2 == 0 { disk.restart() } else { disk };
    }
    setup.assert_holds(&setup.open(&disk), &model);
}

/// Runs seeded cases, and on a failure reports the shortest run that still fails.
fn check(setup: Setup, cases: u64) {
    let fails = |seeds: &Vec<Seed>| std::panic::catch_unwind(|| run(setup, seeds)).is_err();
    for case in 0..cases {
        let mut seeds = Vec::arbitrary(&mut Gen::from_size_and_seed(1500, case));
        if fails(&seeds) {
            while let Some(shorter) = seeds.shrink().take(64).find(fails) {
                seeds = shorter;
            }
            panic!("case {case} of {setup:?} fails with {} calls: {seeds:?}", seeds.len());
        }
    }
}

fn any_calls_agree_with_a_model(setup: Setup) {
    check(setup, 4);
    check(setup.fill_percent(10), 1);
    check(setup.fill_percent(100), 1);
}

fn any_calls_agree_with_a_model_in_a_tiny_cache(setup: Setup) {
    check(setup.cache_pages(24), 3);
}

fn any_calls_agree_with_a_model_when_all_keys_collide(setup: Setup) {
    check(setup.hash_mask(0), 2);
    // One slot tag, and four buckets in use.
    check(setup.hash_mask(0b1010), 2);
}
