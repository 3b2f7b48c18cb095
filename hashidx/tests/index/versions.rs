//! A page that has gone back in time is an error, never an answer.

use pagecache::fs::SimDisk;
use pagecache::{PAGE_BYTES, PageNo};

use crate::support::*;

const DATA: &str = "/db/1.pages";
const BUCKET: usize = 3;

#[test]
fn an_older_page_is_named_by_reads_check_backup_and_salvage() {
    let (disk, setup) = (SimDisk::new(0), Setup::tuned());
    let [older, _] = [b"old", b"new"].map(|value| {
        let index = setup.open(&disk);
        index.put(b"key", value).unwrap();
        index.close().unwrap();
        disk.contents(DATA).unwrap()
    });
    let at = BUCKET * PAGE_BYTES;
    disk.damage(DATA, at as u64, &older[at..][..PAGE_BYTES]).unwrap();

    let (index, page) = (setup.open(&disk), PageNo::new(BUCKET as u32));
    let error = index.get(b"key").unwrap_err();
    assert!(error.is_damage() && error.to_string().contains("page 3 of file 1"), "{error}");
    assert_eq!(Vec::from_iter(index.check().unwrap().problems.iter().map(|it| it.page)), [page]);
    assert!(hashidx::Error::from(index.store().backup("/copy").unwrap_err()).is_damage());
    index.close().unwrap();

    let report = hashidx::salvage_on(disk.file_system(), DIR.as_ref(), "/saved".as_ref()).unwrap();
    assert_eq!((report.indexes[0].copied, &report.indexes[0].damaged_pages[..]), (0, &[page][..]));
}
