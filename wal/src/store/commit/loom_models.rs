//! Loom models of the shipped [`Exclusion`]. Loom reports two writes to the file that are not
//! ordered as a race, and a wake-up that is lost as a deadlock.

use std::rc::Rc;

use loom::cell::Cell;
use loom::thread;
use pagecache::FileId;

use super::exclusion::{Caller, Exclusion, LongId, Pass, Scope};

const FILE: FileId = FileId::new(1);

struct World {
    exclusion: Exclusion,
    /// Odd from a long change's step to its end.
    file: Cell<u32>,
}

impl World {
    fn pass(&self, scope: Scope, caller: Caller) -> Pass<'_> {
        let pass = self.exclusion.enter_quickly(scope);
        pass.unwrap_or_else(|| self.exclusion.enter(scope, caller).unwrap())
    }

    fn write(&self) {
        let _pass = self.pass(Scope::File(FILE), Caller::Waits);
        assert!(self.file.get().is_multiple_of(2), "a writer is inside a long change");
        self.file.set(self.file.get() + 2);
    }

    /// As a change does that grows its file.
    fn write_nested(&self) {
        let _outer = self.pass(Scope::Store, Caller::Waits);
        let _inner = self.pass(Scope::File(FILE), Caller::IsNested);
        self.file.set(self.file.get() + 2);
    }

    fn begin(&self) -> LongId {
        let id = self.exclusion.begin().unwrap();
        let _pass = self.pass(Scope::Long(id), Caller::Waits);
        self.exclusion.take(id, FILE).unwrap();
        assert!(self.file.get().is_multiple_of(2), "two long changes overlap");
        self.file.set(self.file.get() + 1);
        id
    }

    fn end(&self, id: LongId) {
        assert!(self.exclusion.stop(id, true).unwrap());
        self.file.set(self.file.get() + 1);
        self.exclusion.end();
    }

    fn write_long(&self) {
        self.end(self.begin());
    }
}

fn model(preemptions: usize, scenario: impl Fn(Rc<World>) + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        scenario(Rc::new(World { exclusion: Exclusion::new(), file: Cell::new(0) }))
    });
}

/// Runs `others` beside a long change. Each adds two to the file.
fn check(preemptions: usize, others: &'static [fn(&World)]) {
    model(preemptions, move |world| {
        let spawn = |&work: &fn(&World)| {
            let world = Rc::clone(&world);
            thread::spawn(move || work(&world))
        };
        let threads = Vec::from_iter(others.iter().map(spawn));
        world.write_long();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(world.file.get() as usize, 2 + 2 * others.len());
    });
}

#[test]
fn a_long_change_never_overlaps_a_writers_pass() {
    check(5, &[World::write]);
}

#[test]
fn a_writer_gets_a_second_pass_while_a_long_change_waits_for_its_first() {
    check(4, &[World::write_nested]);
}

#[test]
fn two_long_changes_and_a_writer_each_get_their_turn() {
    check(2, &[World::write, World::write_long]);
}

#[test]
fn the_end_of_a_long_change_waits_for_a_step_on_another_thread() {
    model(5, |world| {
        let (id, its_world) = (world.begin(), Rc::clone(&world));
        let step = thread::spawn(move || {
            if let Ok(_pass) = its_world.exclusion.enter(Scope::Long(id), Caller::Waits) {
                assert_eq!(its_world.file.replace(3), 1, "a step comes after the end");
            }
        });
        world.end(id);
        step.join().unwrap();
    });
}
