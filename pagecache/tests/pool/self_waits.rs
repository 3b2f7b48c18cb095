//! Debug builds catch a thread that waits for its own latch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use crate::support::{Rig, page};

/// Longer than the pool waits before it blames a thread.
const LONG: Duration = Duration::from_secs(6);

#[test]
fn a_thread_that_waits_for_itself_panics_and_one_that_gave_its_guard_away_does_not() {
    let rig = &Rig::new(8, 8);
    let is_caught = |wait: &dyn Fn()| {
        let panic = catch_unwind(AssertUnwindSafe(wait)).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains("its own latch"));
    };
    // All at once, since each takes seconds.
    thread::scope(|scope| {
        scope.spawn(|| is_caught(&|| drop((rig.write(page(0)), rig.read(page(0))))));
        scope.spawn(|| is_caught(&|| drop((rig.read(page(1)), rig.write(page(1))))));
        scope.spawn(|| {
            let first = rig.read(page(2)).unwrap();
            let writer = scope.spawn(|| drop(rig.write(page(2)).unwrap()));
            while rig.try_read(page(2)).unwrap().is_some() {
                thread::yield_now();
            }
            is_caught(&|| drop(rig.read(page(2))));
            drop(first);
            writer.join().unwrap();
        });

        let (guard, (used, was_used)) = (rig.write(page(3)).unwrap(), channel());
        scope.spawn(move || {
            used.send(guard[0]).unwrap();
            thread::sleep(LONG);
        });
        was_used.recv().unwrap();
        drop(rig.write(page(3)).unwrap());
    });
    (0..4).for_each(|number| drop(rig.write(page(number)).unwrap()));
}
