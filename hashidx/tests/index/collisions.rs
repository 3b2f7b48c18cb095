//! Keys that share a bucket or a slot.

use pagecache::fs::SimDisk;

use crate::support::{Model, Setup, assert_sound, fill, hash, key, value};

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
    let index = setup.hash_mask(0xffff << 48).create();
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
    fill(&index, 0..4, 2000);
    assert_eq!(index.stats().unwrap().overflow_pages, 1);
    (0..3).for_each(|number| assert_eq!(index.remove(&key(number)).unwrap().removed(), 1));
    assert!(index.insert_unique(&key(3), b"again").is_err());
    index.put(&key(3), b"again").unwrap();
    assert_eq!(index.remove(&key(3)).unwrap().removed(), 1);
    setup.assert_holds(&index, &Model::default());
}

fn a_chain_longer_than_the_cache_splits(setup: Setup) {
    // Every key is in bucket 0 until the split that makes bucket 64, which takes half of them.
    let index = setup.hash_mask(64).cache_pages(16).create();
    fill(&index, 0..400, 1000);
    // The patch splits only once in 64 inserts.
    while index.stats().unwrap().buckets <= 64 {
        (0..64).for_each(|_| _ = index.insert(&key(0), b"").unwrap());
    }
    index.retain(|_, value| !value.is_empty()).unwrap();
    let stats = index.stats().unwrap();
    assert!(stats.failed_upkeep == 0 && (17..45).contains(&stats.chain_lengths.len()), "{stats:?}");
    setup.assert_holds(&index, &Model::numbered(0..400, 1000));
}

fn a_squeeze_frees_an_empty_page_wherever_it_is(setup: Setup) {
    // Three entries fill a page, so each subset of four pages is emptied in turn.
    for emptied in 0..16u64 {
        let index = setup.hash_mask(0).create();
        fill(&index, 0..12, 2000);
        let (gone, kept): (Vec<_>, Vec<_>) =
            (0..12).partition(|number| emptied >> (number / 3) & 1 == 1);
        gone.iter().for_each(|&number| _ = index.remove(&key(number)).unwrap());
        index.vacuum().unwrap();
        assert_eq!(index.stats().unwrap().chain_lengths.len(), (kept.len() / 3).max(1));
        setup.assert_holds(&index, &Model::numbered(kept, 2000));
    }
}

fn churn_in_a_full_page_loses_no_key(setup: Setup) {
    let index = setup.hash_mask(0xffff << 48).create();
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
    let index = Setup::tuned().hash_mask(0).cache_pages(16).create();
    for round in 0..20 {
        index.insert(b"spread", &key(round)).unwrap();
        fill(&index, round * 3..round * 3 + 3, 2_000);
        // This takes what is left of the page.
        index.insert(&key(1_000 + round), &[0; 270]).unwrap();
    }
    assert_eq!(index.remove_value(b"spread", &key(7)).unwrap().removed(), 1);
    assert_sound(&index);
}
