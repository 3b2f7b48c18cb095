//! A thread that stalls under a latch is no damage.

use hashidx::DEFAULT_NAME;
use pagecache::PageNo;

use crate::support::{Model, Setup, fill, within_time};

#[test]
fn the_index_grows_past_a_new_page_that_stays_latched() {
    within_time(|| {
        let setup = Setup::tuned();
        let index = setup.create();
        let file = index.store().file(DEFAULT_NAME).unwrap();
        let stalled = [(); 2].map(|()| {
            file.grow_free().unwrap();
            file.read(PageNo::new(file.page_count() - 1)).unwrap()
        });
        fill(&index, 0..10, 2000);
        drop(stalled);
        assert_eq!(index.stats().unwrap().failed_upkeep, 0);
        setup.assert_holds(&index, &Model::numbered(0..10, 2000));
    });
}
