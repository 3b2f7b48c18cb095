//! Random calls of a transaction, and whether a model could have given their answers.

use fastrand::Rng;
use hashidx::{Error, Keys, Scan, TransactionIndex};

use crate::support::{Model, Setup, value};

type Bytes = Vec<u8>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Get,
    Contains,
    ContainsValue,
    Count,
    Values,
    Scan,
    Len,
    Insert,
    InsertUnique,
    Put,
    Remove,
    RemoveValue,
}

/// Its key and value are numbers, so that a failure is short to print.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub kind: Kind,
    pub key: u64,
    pub value: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Refused,
    Number(u64),
    Value(Option<Bytes>),
    Entries(Model),
}

pub fn key_of(id: u64) -> Bytes {
    // One key is empty, and some are too long for a bucket.
    if id == 5 { Vec::new() } else { value(id, [8, 8, 3, 8, 200, 8, 17, 3000][id as usize % 8]) }
}

/// Inline, in a record, or in parts. Many have the same length, for the shortcut that overwrites.
pub fn value_of(id: u64) -> Bytes {
    let bytes = [8, 8, 8, 0, 300, 8, 40, 300, 2000, 17_000];
    value(id + 1, bytes.get(id as usize).copied().unwrap_or(24))
}

/// A hash-only index does not know its keys.
pub fn entries(keys: Keys, all: impl Iterator<Item = (Bytes, Bytes)>) -> Model {
    all.map(|(key, value)| (if keys == Keys::Exact { key } else { Vec::new() }, value)).collect()
}

pub fn scanned(keys: Keys, scan: Scan) -> Model {
    entries(keys, scan.map(Result::unwrap))
}

pub fn modelled(keys: Keys, model: &Model) -> Model {
    let pairs =
        model.0.iter().flat_map(|(key, all)| all.iter().map(|it| (key.clone(), it.clone())));
    entries(keys, pairs)
}

impl Call {
    pub fn random(rng: &mut Rng, keys: u64, values: u64, may_scan: bool) -> Self {
        let kind = match rng.u8(..if may_scan { 42 } else { 39 }) {
            0..6 => Kind::Get,
            6..8 => Kind::Contains,
            8..11 => Kind::ContainsValue,
            11..14 => Kind::Count,
            14..17 => Kind::Values,
            17..25 => Kind::Insert,
            25..27 => Kind::InsertUnique,
            27..31 => Kind::Put,
            31..33 => Kind::Remove,
            33..39 => Kind::RemoveValue,
            39 => Kind::Scan,
            _ => Kind::Len,
        };
        Self { kind, key: rng.u64(..keys), value: rng.u64(..values) }
    }

    /// An arm that loses counts by design has no `len` to check.
    pub fn suited_to(self, setup: Setup) -> Self {
        let is_unknown = self.kind == Kind::Len && !setup.counts_exactly();
        if is_unknown { Self { kind: Kind::Scan, ..self } } else { self }
    }

    pub fn has_written(self, answer: &Answer) -> bool {
        *answer == Answer::Done || self.kind == Kind::RemoveValue && *answer == Answer::Number(1)
    }

    pub fn run(self, index: TransactionIndex<'_, '_>, keys: Keys) -> Result<Answer, Error> {
        let (key, value) = (&key_of(self.key), &value_of(self.value));
        let (done, truth) = (|()| Answer::Done, |it: bool| Answer::Number(it.into()));
        let answer = match self.kind {
            Kind::Get => index.get(key).map(Answer::Value),
            Kind::Contains => index.contains(key).map(truth),
            Kind::ContainsValue => index.contains_value(key, value).map(truth),
            Kind::Count => index.count(key).map(Answer::Number),
            Kind::Values => index.values(key).map(|values| {
                Answer::Entries(values.map(|it| (Vec::new(), it.unwrap())).collect())
            }),
            Kind::Scan => index.scan().map(|scan| Answer::Entries(scanned(keys, scan))),
            Kind::Len => index.len().map(Answer::Number),
            Kind::Insert => index.insert(key, value).map(done),
            Kind::InsertUnique => index.insert_unique(key, value).map(done),
            Kind::Put => index.put(key, value).map(done),
            Kind::Remove => index.remove(key).map(done),
            Kind::RemoveValue => index.remove_value(key, value).map(truth),
        };
        match (answer, keys) {
            (Err(Error::KeyExists { .. }), Keys::Exact) => Ok(Answer::Refused),
            (Err(Error::NeedsExactKeys), Keys::HashOnly) => Ok(Answer::Refused),
            (answer, _) => answer,
        }
    }

    /// Applies the call to `model`, and says whether that allows `answer`.
    pub fn fits(self, answer: &Answer, model: &mut Model, keys: Keys) -> bool {
        let (key, value) = (&key_of(self.key), &value_of(self.value));
        let (values, truth) = (model.values(key), |it: bool| Answer::Number(it.into()));
        let expected = match self.kind {
            Kind::Get => match answer {
                Answer::Value(Some(found)) => return values.contains(found),
                _ => Answer::Value(values.first().cloned()),
            },
            Kind::Contains => truth(!values.is_empty()),
            Kind::ContainsValue => truth(values.contains(value)),
            Kind::Count => Answer::Number(values.len() as u64),
            Kind::Values => {
                Answer::Entries(values.iter().map(|it| (Vec::new(), it.clone())).collect())
            }
            Kind::Scan => Answer::Entries(modelled(keys, model)),
            Kind::Len => Answer::Number(model.len()),
            Kind::RemoveValue => Answer::Number(model.remove_value(key, value)),
            Kind::InsertUnique | Kind::Put | Kind::Remove if keys != Keys::Exact => Answer::Refused,
            Kind::InsertUnique if !values.is_empty() => Answer::Refused,
            Kind::Insert | Kind::InsertUnique | Kind::Put | Kind::Remove => {
                if self.kind != Kind::Insert {
                    model.remove(key);
                }
                if self.kind != Kind::Remove {
                    model.insert(key, value);
                }
                Answer::Done
            }
        };
        *answer == expected
    }
}
