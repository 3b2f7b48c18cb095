//! Random steps, carried out on a store and on a model of it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use pagecache::fs::{Ios, SimDisk};
use pagecache::{BODY_BYTES, Body};
use wal::{Durability, Logging, Redo, Store, StoreError, StoreOptions, Tally};

use crate::support::{DIR, KIND, Stir, page};

const NAMES: [&str; 3] = ["first", "second/file", "unlogged"];

#[derive(Clone, PartialEq, Eq)]
pub struct FileModel {
    logged: bool,
    pages: Vec<Arc<Body>>,
    tallies: [i64; Tally::COUNT],
}

/// All that a store holds.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct State(BTreeMap<String, FileModel>);

impl State {
    pub fn of(store: &Store) -> Result<Self, StoreError> {
        let files = store.files().into_iter().map(|file| {
            let read = |number| file.read(page(number)).map(|body| Arc::new(*body));
            let model = FileModel {
                logged: file.logging() == Logging::Logged,
                pages: (0..file.page_count()).map(read).collect::<Result<_, _>>()?,
                tallies: std::array::from_fn(|tally| file.tally(Tally::new(tally as u8))),
            };
            Ok((file.name().to_owned(), model))
        });
        files.collect::<Result<_, _>>().map(Self)
    }

    /// What a crash, a backup or a standby keeps of it.
    pub fn logged(&self) -> Self {
        let mut state = self.clone();
        for file in state.0.values_mut().filter(|file| !file.logged) {
            (file.pages, file.tallies) = Default::default();
        }
        state
    }

    fn file(&mut self, name: &str) -> &mut FileModel {
        self.0.get_mut(name).unwrap()
    }

    fn apply(&mut self, step: &Step) {
        match *step {
            Step::Create(name) => {
                let logged = logging(name) == Logging::Logged;
                self.0.insert(name.into(), FileModel { logged, pages: vec![], tallies: [0; 4] });
            }
            Step::Remove(name) => _ = self.0.remove(name),
            Step::Grow(name, pages) | Step::Truncate(name, pages) => {
                self.file(name).pages.resize(pages as usize, Arc::new([0; BODY_BYTES]));
            }
            Step::Change(ref edits, _) => edits.iter().for_each(|edit| self.edit(edit)),
            Step::Checkpoint | Step::Reopen => {}
        }
    }

    fn edit(&mut self, &Edit { at: (name, number), ref what }: &Edit) {
        let source = match *what {
            What::StirFrom((name, number), _) => {
                Some(self.file(name).pages[number as usize].clone())
            }
            _ => None,
        };
        let file = self.file(name);
        let body = Arc::make_mut(&mut file.pages[number as usize]);
        match what {
            What::Stir(op) | What::StirFrom(_, op) => {
                Stir.apply(op, body, source.as_deref()).unwrap();
            }
            What::Write(offset, bytes) => body[*offset..][..bytes.len()].copy_from_slice(bytes),
            What::Blank => body.fill(0),
            What::Touch => {}
            What::Tally(tally, delta) => {
                let sum = &mut file.tallies[usize::from(*tally)];
                *sum = sum.wrapping_add(*delta);
            }
        }
    }
}

fn logging(name: &str) -> Logging {
    if name == "unlogged" { Logging::Unlogged } else { Logging::Logged }
}

type Place = (&'static str, u32);

#[derive(Debug)]
pub enum Step {
    Create(&'static str),
    Remove(&'static str),
    Grow(&'static str, u32),
    Truncate(&'static str, u32),
    Change(Vec<Edit>, Durability),
    Checkpoint,
    Reopen,
}

#[derive(Debug)]
pub struct Edit {
    at: Place,
    what: What,
}

#[derive(Debug)]
enum What {
    Stir(Vec<u8>),
    StirFrom(Place, Vec<u8>),
    Write(usize, Vec<u8>),
    Blank,
    Touch,
    Tally(u8, i64),
}

impl Step {
    /// A step that is possible in `state`.
    pub fn draw(rng: &mut Rng, state: &State) -> Self {
        let name = NAMES[rng.usize(..NAMES.len())];
        let Some(file) = state.0.get(name) else { return Self::Create(name) };
        let pages = file.pages.len() as u32;
        match rng.u32(..40) {
            roll if pages == 0 || roll < 4 && pages < 6 => Self::Grow(name, pages + rng.u32(2..5)),
            4..7 => Self::Truncate(name, rng.u32(..pages)),
            7 => Self::Remove(name),
            8..11 => Self::Checkpoint,
            11 => Self::Reopen,
            _ => Self::draw_change(rng, state),
        }
    }

    fn draw_change(rng: &mut Rng, state: &State) -> Self {
        let pages_of = |name| state.0.get(name).map_or(0, |file| file.pages.len() as u32);
        let all = NAMES.into_iter().flat_map(|name| (0..pages_of(name)).map(move |at| (name, at)));
        let all: Vec<Place> = all.collect();
        let places: Vec<Place> = (0..4).map(|_| all[rng.usize(..all.len())]).collect();
        let edits = (0..rng.usize(1..7)).map(|_| Edit::draw(rng, &places)).collect();
        let levels = [Durability::Sync, Durability::Written, Durability::Buffered];
        Self::Change(edits, levels[rng.usize(..3)])
    }

    /// How durable all the steps up to this one are once it returns.
    fn durability(&self) -> Durability {
        let is_logged = |name| logging(name) == Logging::Logged;
        let logs = |edit: &Edit| is_logged(edit.at.0) && !matches!(edit.what, What::Touch);
        match self {
            Self::Change(edits, durability) if edits.iter().any(logs) => *durability,
            Self::Truncate(name, _) if is_logged(name) => Durability::Sync,
            Self::Change(..) | Self::Grow(..) | Self::Truncate(..) => Durability::Buffered,
            Self::Create(_) | Self::Remove(_) | Self::Checkpoint | Self::Reopen => Durability::Sync,
        }
    }
}

impl Edit {
    fn draw(rng: &mut Rng, places: &[Place]) -> Self {
        let [at, source] = [(); 2].map(|()| places[rng.usize(..places.len())]);
        let may_read = at != source && (logging(source.0) == Logging::Logged || source.0 == at.0);
        let length = [0, 6, 21, 126, 127, 600][rng.usize(..6)];
        let bytes = std::iter::repeat_with(|| rng.u8(..)).take(length).collect();
        let deltas = [1, -1, 7, -8, 8, 300, i64::MIN, i64::MAX];
        let what = match rng.u32(..12) {
            0..3 if may_read => What::StirFrom(source, bytes),
            3 | 4 => What::Write(rng.usize(..=BODY_BYTES - length), bytes),
            5 => What::Blank,
            6 => What::Touch,
            7 | 8 => What::Tally(rng.u8(..4), deltas[rng.usize(..deltas.len())]),
            _ => What::Stir(bytes),
        };
        Self { at, what }
    }
}

fn commit(store: &Store, edits: &[Edit], durability: Durability) -> Result<(), StoreError> {
    let files: BTreeMap<_, _> = NAMES.iter().map(|&name| (name, store.file(name))).collect();
    let file = |name: &str| files[name].as_ref().unwrap();
    let mut change = store.change();
    for &Edit { at: (name, number), ref what } in edits {
        if let What::Blank = what {
            change.latch_blank(file(name), page(number))?;
            continue;
        }
        let held = change.latch_at(file(name), file(name).locate(page(number)))?;
        match what {
            What::Stir(op) => change.stage(held, &[&op[..op.len() / 2], &op[op.len() / 2..]]),
            What::StirFrom((name, number), op) => {
                let source = change.latch(file(name), page(*number))?;
                change.stage_from(held, source, &[op]);
            }
            What::Write(offset, bytes) => change.write(held, *offset, bytes),
            What::Tally(tally, delta) => change.tally(file(name), Tally::new(*tally), *delta),
            What::Touch | What::Blank => change.touch(held),
        }
    }
    change.commit_with(durability).map(drop)
}

/// The states that a crash may leave, oldest first.
#[derive(Clone)]
pub struct Oracle {
    states: Vec<Arc<State>>,
    /// The oldest of them that a kill may leave. A power cut may leave any.
    written: usize,
    /// What a clean close that is under way, or has just happened, keeps.
    closed: Option<Arc<State>>,
}

impl Oracle {
    fn at(state: &State) -> Self {
        Self { states: vec![Arc::new(state.logged())], written: 0, closed: None }
    }

    pub fn allows_after_power_cut(&self, found: &State) -> bool {
        self.states.iter().chain(&self.closed).any(|state| **state == *found)
    }

    pub fn allows_after_kill(&self, found: &State) -> bool {
        self.states[self.written..].iter().chain(&self.closed).any(|state| **state == *found)
    }
}

/// A store, and what it must hold.
pub struct Run {
    pub store: Store,
    pub state: State,
    options: StoreOptions,
    oracle: SharedOracle,
    rng: Rng,
}

#[derive(Clone)]
pub struct SharedOracle(Arc<Mutex<Oracle>>);

impl SharedOracle {
    /// For a store that has yet to be created.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Oracle::at(&State::default()))))
    }

    pub fn now(&self) -> Oracle {
        self.0.lock().unwrap().clone()
    }

    fn update(&self, change: impl FnOnce(&mut Oracle)) {
        change(&mut self.0.lock().unwrap());
    }
}

impl Run {
    pub fn create(
        options: StoreOptions,
        oracle: SharedOracle,
        seed: u64,
    ) -> Result<Self, StoreError> {
        let store = options.open(DIR)?;
        Ok(Self { store, state: State::default(), options, oracle, rng: Rng::with_seed(seed) })
    }

    pub fn new(options: StoreOptions, seed: u64) -> Self {
        Self::create(options, SharedOracle::new(), seed).unwrap()
    }

    /// Goes on with whatever `store` holds, all of which must be durable.
    pub fn resume(store: Store, options: StoreOptions, seed: u64) -> Result<Self, StoreError> {
        let (state, oracle) = (State::of(&store)?, SharedOracle::new());
        oracle.update(|oracle| *oracle = Oracle::at(&state));
        Ok(Self { store, state, options, oracle, rng: Rng::with_seed(seed) })
    }

    pub fn oracle(&self) -> Oracle {
        self.oracle.now()
    }

    pub fn steps(&mut self, count: usize) -> Result<(), StoreError> {
        (0..count).try_for_each(|_| self.step())
    }

    /// Takes a random step. If that fails, `state` stays as it was.
    pub fn step(&mut self) -> Result<(), StoreError> {
        let step = Step::draw(&mut self.rng, &self.state);
        self.take(step)
    }

    /// Like [`Run::step`], but never closes the store.
    pub fn step_while_open(&mut self) -> Result<(), StoreError> {
        match Step::draw(&mut self.rng, &self.state) {
            Step::Reopen => self.take(Step::Checkpoint),
            step => self.take(step),
        }
    }

    fn take(&mut self, step: Step) -> Result<(), StoreError> {
        let mut next = self.state.clone();
        next.apply(&step);
        self.oracle.update(|oracle| {
            oracle.states.push(Arc::new(next.logged()));
            oracle.closed = matches!(step, Step::Reopen).then(|| Arc::new(next.clone()));
        });
        self.perform(&step)?;
        self.oracle.update(|oracle| match step.durability() {
            Durability::Sync => *oracle = Oracle::at(&next),
            Durability::Written => oracle.written = oracle.states.len() - 1,
            Durability::Buffered => {}
        });
        self.state = next;
        Ok(())
    }

    fn perform(&mut self, step: &Step) -> Result<(), StoreError> {
        let file = |name| self.store.file(name).unwrap();
        match *step {
            Step::Create(name) => self.store.create_file(name, KIND, logging(name)).map(drop),
            Step::Remove(name) => self.store.remove_file(&file(name)),
            Step::Grow(name, pages) => file(name).grow_to(pages),
            Step::Truncate(name, pages) => file(name).truncate(pages),
            Step::Change(ref edits, durability) => commit(&self.store, edits, durability),
            Step::Checkpoint => self.store.checkpoint(),
            Step::Reopen => {
                self.store.close()?;
                self.options.open(DIR).map(|store| self.store = store)
            }
        }
    }
}

/// Runs `work`, and returns the disk as it was before each of its changes and at its end, together
/// with what `note` said at that moment.
pub fn moments<T: Send + 'static>(
    disk: &SimDisk,
    note: impl Fn() -> T + Send + Sync + 'static,
    work: impl FnOnce(),
) -> Vec<(SimDisk, T)> {
    let all = Arc::new(Mutex::new(Vec::new()));
    let taken = Arc::downgrade(&all);
    let take = Arc::new(move |disk: &SimDisk| {
        if let Some(all) = taken.upgrade() {
            let mut all = all.lock().unwrap();
            let seed = all.len() as u64;
            all.push((disk.fork(seed), note()));
        }
    });
    let hook = Arc::clone(&take);
    disk.before(Ios::changes(), move |_, disk| hook(disk));
    work();
    take(disk);
    std::mem::take(&mut *all.lock().unwrap())
}
