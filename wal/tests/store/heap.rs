//! The example table, through a power cut at every I/O.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use pagecache::fs::{SimDisk, Survivors};

use self::example::{Heap, RowId};
use crate::support::{DIR, options, reboot};
use crate::workload::moments;

#[path = "../../examples/heap.rs"]
#[expect(dead_code, reason = "its `main` is not called here")]
mod example;

type Rows = BTreeMap<RowId, Vec<u8>>;

fn rows_of(heap: &Heap) -> Rows {
    let mut rows = Rows::new();
    heap.scan(|id, row| _ = rows.insert(id, row.to_vec())).unwrap();
    assert_eq!(heap.count(), rows.len() as i64);
    rows
}

#[test]
fn the_example_heap_keeps_every_acknowledged_row_and_an_exact_count() {
    let disk = SimDisk::new(0);
    // The table after each acknowledged call.
    let history = Arc::new(Mutex::new(vec![Rows::new()]));
    let noted = Arc::clone(&history);
    let work = || {
        let heap = Heap::open(options(&disk).checkpoint_bytes(20_000), DIR).unwrap();
        let (mut rng, mut rows) = (fastrand::Rng::with_seed(0), Rows::new());
        for _ in 0..120 {
            if let Some(&id) = rng.choice(rows.keys()).filter(|_| rng.u8(..4) == 0) {
                rows.remove(&id);
                assert!(heap.delete(id).unwrap() && !heap.delete(id).unwrap());
            } else {
                let row = vec![rng.u8(1..); rng.usize(..1500)];
                rows.insert(heap.insert(&row).unwrap(), row);
            }
            history.lock().unwrap().push(rows.clone());
        }
        assert!(heap.insert(&[1; 9000]).is_err());
    };
    for (disk, calls) in moments(&disk, move || noted.lock().unwrap().len(), work) {
        let heap = Heap::open(options(&reboot(&disk, Survivors::random())), DIR).unwrap();
        let found = rows_of(&heap);
        assert!(history.lock().unwrap()[calls - 1..].iter().take(2).any(|rows| *rows == found));
    }
}
