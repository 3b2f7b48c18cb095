//! Keys that share a bucket or a slot.

use pagecache::fs::SimDisk;

use crate::support::{
    FAT, Model, ONE_BUCKET, PER_PAGE, Setup, assert_sound, fill, hash, key, value,
};

on_every_arm!(
    a_split_keeps_the_keys_that_overflow_the_new_bucket,
    keys_with_one_tag_stay_apart,
    a_hole_in_an_earlier_page_does_not_duplicate_a_key,
    a_chain_longer_than_the_cache_splits,
    a_squeeze_frees_an_empty_page_wherever_it_is,
    churn_in_a_full_page_loses_no_key,
);

fn a_split_keeps_the_keys_that_overflow_the_new_bucket(setup: Setup) {
    let disk = SimDisk::new(1);
    // They move together at every split of their bucket.
    let movers: Vec<_> =
        (0..).filter(|&number| hash(&key(number)) & 0xf == 0xf).take(1_900).collect();
    let index = setup.open(&disk);
    fill(&index, movers.clone(), 8);
    let stats = index.stats().unwrap();
    assert!(stats.buckets >= 4 && stats.chain_lengths.len() > 3, "{stats:?}");
    index.close().unwrap();
    let index = setup.open(&disk);
    assert!(movers.iter().all(|&number| index.contains(&key(number)).unwrap()));
    setup.assert_holds(&index, &Model::numbered(movers, 8));
}

fn keys_with_one_tag_stay_apart(setup: Setup) {
    let index = setup.hash_mask(ONE_BUCKET).create();
    let twins: Vec<_> =
        (100..).filter(|&number| hash(&key(number)) >> 48 == 0x9000).take(3).collect();
    fill(&index, (0..100).chain(twins.clone()), 8);
    let mut model = Model::numbered((0..100).chain(twins.clone()), 8);
    for &twin in twins.iter().rev() {
        assert_eq!(index.get(&key(twin)).unwrap(), Some(value(twin, 8)));
        assert_eq!(index.put(&key(twin), b"replaced").unwrap().removed(), model.remove(&key(twin)));
        model.insert(&key(twin), b"replaced");
        setup.assert_holds(&index, &model);
        assert_eq!(index.remove(&key(twin)).unwrap().removed(), model.remove(&key(twin)));
        setup.assert_holds(&index, &model);
    }
}

fn a_hole_in_an_earlier_page_does_not_duplicate_a_key(setup: Setup) {
    let index = setup.hash_mask(0).create();
    fill(&index, 0..=PER_PAGE, FAT);
    assert_eq!(index.stats().unwrap().overflow_pages, 1);
    (0..PER_PAGE).for_each(|number| assert_eq!(index.remove(&key(number)).unwrap().removed(), 1));
    assert!(index.insert_unique(&key(PER_PAGE), b"again").is_err());
    index.put(&key(PER_PAGE), b"again").unwrap();
    assert_eq!(index.remove(&key(PER_PAGE)).unwrap().removed(), 1);
    setup.assert_holds(&index, &Model::default());
}

fn a_chain_longer_than_the_cache_splits(setup: Setup) {
    // Every key is in bucket 0 until the split that makes bucket 64, which takes half of them.
    let index = setup.hash_mask(ONE_BUCKET | 64).cache_pages(16).create();
    fill(&index, 0..5_000, FAT);
    let stats = index.stats().unwrap();
    assert!(stats.failed_upkeep == 0 && stats.buckets > 64, "{stats:?}");
    assert!((17..45).contains(&stats.chain_lengths.len()), "{stats:?}");
    setup.assert_holds(&index, &Model::numbered(0..5_000, FAT));
}

fn a_squeeze_frees_an_empty_page_wherever_it_is(setup: Setup) {
    // Each subset of four pages is emptied in turn.
    for emptied in 0..16u64 {
        let index = setup.hash_mask(ONE_BUCKET).create();
        fill(&index, 0..4 * PER_PAGE, FAT);
        let (gone, kept): (Vec<_>, Vec<_>) =
            (0..4 * PER_PAGE).partition(|number| emptied >> (number / PER_PAGE) & 1 == 1);
        gone.iter().for_each(|&number| _ = index.remove(&key(number)).unwrap());
        index.vacuum().unwrap();
        assert_eq!(
            index.stats().unwrap().chain_lengths.len(),
            (kept.len() / PER_PAGE as usize).max(1)
        );
        setup.assert_holds(&index, &Model::numbered(kept, FAT));
    }
}

fn churn_in_a_full_page_loses_no_key(setup: Setup) {
    let index = setup.hash_mask(ONE_BUCKET).create();
    fill(&index, 0..396, 0);
    for number in 0..5_000 {
        assert_eq!(index.remove(&key(number)).unwrap().removed(), 1);
        fill(&index, [number + 396], 0);
    }
    assert_eq!(index.stats().unwrap().overflow_pages, 0);
    assert_sound(&index);
}

#[test]
fn removing_one_value_needs_few_frames_however_many_pages_hold_others() {
    let index = Setup::tuned().hash_mask(ONE_BUCKET).cache_pages(16).create();
    for round in 0..20 {
        index.insert(b"spread", &key(round)).unwrap();
        fill(&index, round * PER_PAGE..(round + 1) * PER_PAGE - 1, FAT);
        // This takes what is left of the page.
        index.insert(&key(10_000 + round), &[0; 40]).unwrap();
    }
    assert_eq!(index.remove_value(b"spread", &key(7)).unwrap().removed(), 1);
    assert_sound(&index);
}
