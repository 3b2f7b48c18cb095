//! Random joins, and their answers by nested loops. A row's value is its position.

use std::fmt;
use std::sync::Mutex;

use fastrand::Rng;
use hashjoin::plain::{Key, Matches, Plain, Rows};
use hashjoin::{Join, JoinKind, JoinOptions, Side, Stats};
use quickcheck::{Arbitrary, Gen};

/// The least budget for one thread.
pub const TINY_BUDGET: usize = 256 << 10;

pub const KINDS: [JoinKind; 12] = {
    use JoinKind::{Anti, Full, Inner, Left, Mark, NullAwareAnti, Right, Semi};
    let (left, right) = (Side::Left, Side::Right);
    [
        Inner,
        Left,
        Right,
        Full,
        Semi(left),
        Semi(right),
        Anti(left),
        Anti(right),
        Mark(left),
        Mark(right),
        NullAwareAnti(left),
        NullAwareAnti(right),
    ]
};

/// The left row, the right row and the mark.
pub type Row = (Option<u64>, Option<u64>, Option<bool>);

pub fn filter(left: u64, right: u64) -> bool {
    (left * 7 + right * 3) % 5 < 2
}

#[derive(Clone, Default)]
pub struct Case {
    pub kind: JoinKind,
    pub builds_right: bool,
    pub nulls_equal: bool,
    pub filtered: bool,
    /// For each thread.
    pub budget: Option<usize>,
    pub extra_threads: usize,
    pub left: Vec<Option<u32>>,
    pub right: Vec<Option<u32>>,
    /// For the choices that a test makes of its own.
    pub seed: u64,
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, builds_right, nulls_equal, filtered, budget, extra_threads, .. } = self;
        let (left, right, seed) = (self.left.len(), self.right.len(), self.seed);
        write!(f, "{kind:?} of {left} and {right} rows, builds right: {builds_right}, ")?;
        write!(f, "NULLs equal: {nulls_equal}, filtered: {filtered}, budget: {budget:?}, ")?;
        write!(f, "extra threads: {extra_threads}, seed: {seed}")
    }
}

impl Arbitrary for Case {
    fn arbitrary(source: &mut Gen) -> Self {
        let seed = u64::arbitrary(source) ^ u64::arbitrary(source).rotate_left(17);
        let rng = &mut Rng::with_seed(seed);
        let (kind, extra_threads) = (KINDS[rng.usize(..KINDS.len())], [0, 0, 1, 2][rng.usize(..4)]);
        let large = 4000 * (1 + extra_threads);
        let build_rows = [0, 1, 33, 300, large, large, 2 * large][rng.usize(..7)];
        let probe_rows = [0, 2, 100, 400, 1_000_000 / (build_rows + 100)][rng.usize(..5)];
        let domain = [3, 100, build_rows + 1, 1 << 30][rng.usize(..4)].max(build_rows / 40);
        let build = random_keys(rng, build_rows, |rng, row| match domain {
            _ if domain == build_rows + 1 && seed % 2 == 0 => row as u32,
            _ => rng.u32(..domain as u32),
        });
        let probe = random_keys(rng, probe_rows, |rng, _| {
            let known = build.get(rng.usize(..2 * build_rows + 1)).copied().flatten();
            known.unwrap_or_else(|| rng.u32(..2 * domain as u32))
        });
        let builds_right = rng.bool();
        let (left, right) = if builds_right { (probe, build) } else { (build, probe) };
        Self {
            nulls_equal: rng.u8(..3) == 0 && !matches!(kind, JoinKind::NullAwareAnti(_)),
            filtered: rng.bool(),
            budget: rng.bool().then_some(TINY_BUDGET),
            kind,
            builds_right,
            extra_threads,
            left,
            right,
            seed,
        }
    }
}

/// Keys from `ordinary`, among which may be NULLs and a hot key.
fn random_keys(
    rng: &mut Rng,
    rows: usize,
    mut ordinary: impl FnMut(&mut Rng, usize) -> u32,
) -> Vec<Option<u32>> {
    let null_percent = [0, 0, 1, 10][rng.usize(..4)];
    let hot_percent = [0, 0, if rows > 1000 { 70 } else { 2 }][rng.usize(..3)];
    let key = |row| match rng.u8(..100) {
        roll if roll < null_percent => None,
        roll if roll < null_percent + hot_percent => Some(0),
        _ => Some(ordinary(rng, row)),
    };
    (0..rows).map(key).collect()
}

impl Case {
    pub fn options(&self, arm: &JoinOptions) -> JoinOptions {
        let threads = 1 + self.extra_threads;
        let side = if self.builds_right { Side::Right } else { Side::Left };
        let options = arm.clone().kind(self.kind).build_side(side).threads(threads);
        let options = options.nulls_equal(self.nulls_equal);
        self.budget
            .into_iter()
            .fold(options, |options, bytes| options.budget_bytes(bytes * threads))
    }

    /// The answer, sorted.
    pub fn expected(&self) -> Vec<Row> {
        let null_aware = matches!(self.kind, JoinKind::NullAwareAnti(_));
        let mut pairs = Vec::new();
        let mut matched = (vec![false; self.left.len()], vec![false; self.right.len()]);
        for (left, &ours) in self.left.iter().enumerate() {
            for (right, &theirs) in self.right.iter().enumerate() {
                let has_null = ours.is_none() || theirs.is_none();
                let equal = if has_null {
                    null_aware || self.nulls_equal && ours == theirs
                } else {
                    ours == theirs
                };
                if equal && (!self.filtered || filter(left as u64, right as u64)) {
                    pairs.push((Some(left as u64), Some(right as u64), None));
                    (matched.0[left], matched.1[right]) = (true, true);
                }
            }
        }
        let alone = |side, wanted: Option<bool>| -> Vec<Row> {
            let flags = if side == Side::Left { &matched.0 } else { &matched.1 };
            let rows = (0..).zip(flags).filter(|&(_, &flag)| wanted.is_none_or(|it| it == flag));
            let row = |(row, &flag): (u64, &bool)| {
                let on = |own| (side == own).then_some(row);
                (on(Side::Left), on(Side::Right), wanted.is_none().then_some(flag))
            };
            rows.map(row).collect()
        };
        let unmatched = |side| alone(side, Some(false));
        sorted(match self.kind {
            JoinKind::Inner => pairs,
            JoinKind::Left => [pairs, unmatched(Side::Left)].concat(),
            JoinKind::Right => [pairs, unmatched(Side::Right)].concat(),
            JoinKind::Full => [pairs, unmatched(Side::Left), unmatched(Side::Right)].concat(),
            JoinKind::Semi(side) => alone(side, Some(true)),
            JoinKind::Anti(side) | JoinKind::NullAwareAnti(side) => unmatched(side),
            JoinKind::Mark(side) => alone(side, None),
            other => panic!("no model of {other:?}"),
        })
    }

    pub fn assert_gives(&self, rows: Vec<Row>) {
        let (rows, expected) = (sorted(rows), self.expected());
        let difference = rows.iter().zip(&expected).find(|(got, due)| got != due);
        assert_eq!((difference, rows.len()), (None, expected.len()), "{self:?}");
    }

    pub fn plain_join<K: Key + ?Sized>(&self, options: JoinOptions) -> Join<Plain<K>> {
        if self.filtered { Join::plain_filtered(options, filter) } else { Join::plain(options) }
            .unwrap()
    }

    /// Runs it on integer keys, checks the answer, and returns the counters.
    pub fn check(&self, arm: &JoinOptions) -> Stats {
        let (rows, stats) =
            run(&self.plain_join(self.options(arm)), &self.left, &self.right).unwrap();
        self.assert_gives(rows);
        stats
    }
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items
}

pub fn keys(keys: impl IntoIterator<Item = u32>) -> Vec<Option<u32>> {
    keys.into_iter().map(Some).collect()
}

pub fn rows_of(matches: &Matches) -> impl Iterator<Item = Row> {
    matches.iter().map(|row| (row.left, row.right, row.mark))
}

/// Batches of `len` rows, whose keys `push` adds.
pub fn batches<K: Key + ?Sized>(
    keys: &[Option<u32>],
    len: usize,
    push: impl Fn(&mut Rows<K>, u32, u64),
) -> Vec<hashjoin::Result<Rows<K>>> {
    let batch = |(first, keys): (u64, &[Option<u32>])| {
        let mut rows = Rows::new();
        for (value, key) in (first..).zip(keys) {
            match *key {
                Some(key) => push(&mut rows, key, value),
                None => rows.push_null(value),
            }
        }
        Ok(rows)
    };
    (0..).step_by(len).zip(keys.chunks(len)).map(batch).collect()
}

pub fn integer_batches(keys: &[Option<u32>]) -> Vec<hashjoin::Result<Rows<i64>>> {
    batches(keys, 1000, |rows, key, value| rows.push(&key.into(), value))
}

pub fn run(
    join: &Join<Plain<i64>>,
    left: &[Option<u32>],
    right: &[Option<u32>],
) -> hashjoin::Result<(Vec<Row>, Stats)> {
    let rows = Mutex::new(Vec::new());
    let stats = join.run(integer_batches(left), integer_batches(right), |matches| {
        rows.lock().unwrap().extend(rows_of(&matches));
        Ok(())
    })?;
    Ok((rows.into_inner().unwrap(), stats))
}

/// Checks `count` seeded cases, and that enough of them spilled for that to be tested too.
pub fn quickcheck(count: usize, check: impl Fn(&Case) -> Stats) {
    let mut source = Gen::from_size_and_seed(100, count as u64);
    let spills = |_: &usize| check(&Case::arbitrary(&mut source)).spilled_bytes > 0;
    let spilled = (0..count).filter(spills).count();
    assert!(spilled > count / 10, "only {spilled} cases spilled");
}
