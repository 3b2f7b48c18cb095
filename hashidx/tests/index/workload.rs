//! Random calls, applied to an index and to a model, which must give the same answers.

use fastrand::Rng;
use hashidx::{Batch, Error, HashIndex};

use crate::support::{Model, sorted_values, value};

type Bytes = Vec<u8>;

#[derive(Clone, Debug)]
pub enum Edit {
    Insert(Bytes, Bytes),
    InsertUnique(Bytes, Bytes),
    Put(Bytes, Bytes),
    Remove(Bytes),
    RemoveValue(Bytes, Bytes),
}

#[derive(Clone, Debug)]
pub enum Call {
    Edit(Edit),
    Batch(Vec<Edit>),
    Swap(Bytes, Option<Bytes>, Option<Bytes>),
    Read(Bytes),
    /// Removes the entries whose bytes add up to a multiple of this.
    Retain(usize),
    Vacuum,
    Compact,
    Checkpoint,
}

/// A few keys are hot, so that they get trees, and values repeat, so that removals find them.
fn entry(rng: &mut Rng) -> (Bytes, Bytes) {
    let id = if rng.u8(..4) == 0 { rng.u64(..3) } else { rng.u64(..300) };
    let key =
        value(id, if id % 97 == 2 { 3000 } else { [8, 3, 8, 200, 8, 0, 8, 17][id as usize % 8] });
    let variant = rng.u64(..14);
    let bytes = [0, 1, 8, 8, 8, 40, 127, 128, 300, 300, 900, 2000, 5000, 17_000];
    (key, value(variant + 1, bytes[variant as usize]))
}

impl Edit {
    fn random(rng: &mut Rng) -> Self {
        let (key, value) = entry(rng);
        match rng.u8(..100) {
            0..70 => Self::Insert(key, value),
            70..72 => Self::InsertUnique(key, value),
            72..75 => Self::Put(key, value),
            75..78 => Self::Remove(key),
            _ => Self::RemoveValue(key, value),
        }
    }

    /// The number of values removed, or `None` if the edit is refused.
    fn predict(&self, model: &mut Model) -> Option<u64> {
        let removed = match self {
            Self::InsertUnique(key, _) if !model.values(key).is_empty() => return None,
            Self::Insert(..) | Self::InsertUnique(..) => 0,
            Self::Put(key, _) | Self::Remove(key) => model.remove(key),
            Self::RemoveValue(key, value) => model.remove_value(key, value),
        };
        if let Self::Insert(key, value) | Self::InsertUnique(key, value) | Self::Put(key, value) =
            self
        {
            model.insert(key, value);
        }
        Some(removed)
    }

    fn add_to<'b>(&self, batch: &'b mut Batch) -> &'b mut Batch {
        match self {
            Self::Insert(key, value) => batch.insert(key, value),
            Self::InsertUnique(key, value) => batch.insert_unique(key, value),
            Self::Put(key, value) => batch.put(key, value),
            Self::Remove(key) => batch.remove(key),
            Self::RemoveValue(key, value) => batch.remove_value(key, value),
        }
    }
}

pub fn is_kept(divisor: usize, key: &[u8], value: &[u8]) -> bool {
    !key.iter().chain(value).map(|&byte| usize::from(byte)).sum::<usize>().is_multiple_of(divisor)
}

impl Call {
    /// `edits_max` bounds a batch, in which a put counts twice.
    pub fn random(rng: &mut Rng, edits_max: usize) -> Self {
        match rng.u8(..200) {
            0..130 => Self::Edit(Edit::random(rng)),
            130..160 => {
                Self::Batch((0..rng.usize(..=edits_max / 2)).map(|_| Edit::random(rng)).collect())
            }
            160..175 => {
                let ((key, old), (_, new)) = (entry(rng), entry(rng));
                Self::Swap(key, rng.bool().then_some(old), rng.bool().then_some(new))
            }
            175..194 => Self::Read(entry(rng).0),
            194 => Self::Retain(rng.usize(1..5)),
            195..197 => Self::Vacuum,
            197..199 => Self::Compact,
            _ => Self::Checkpoint,
        }
    }

    /// Applies the call to the model, and returns what the index should answer.
    pub fn predict(&self, model: &mut Model) -> Option<u64> {
        match self {
            Self::Edit(edit) => edit.predict(model),
            Self::Batch(edits) => {
                let mut draft = model.clone();
                let removed =
                    edits.iter().map(|edit| edit.predict(&mut draft)).sum::<Option<u64>>()?;
                *model = draft;
                Some(removed)
            }
            Self::Swap(key, old, new) => {
                let removed = match old {
                    Some(old) => Some(model.remove_value(key, old)).filter(|&removed| removed == 1),
                    None => model.values(key).is_empty().then_some(0),
                }?;
                new.iter().for_each(|new| model.insert(key, new));
                Some(removed)
            }
            Self::Retain(divisor) => Some(model.retain(|key, value| is_kept(*divisor, key, value))),
            Self::Read(key) => Some(model.values(key).len() as u64),
            Self::Vacuum | Self::Compact | Self::Checkpoint => Some(0),
        }
    }

    /// Applies the call to both. The model has it even if the index fails.
    pub fn run(&self, index: &HashIndex, model: &mut Model) -> Result<(), Error> {
        let expected = self.predict(model);
        let answer = match self.call(index) {
            Err(Error::KeyExists { .. }) => None,
            answer => answer?,
        };
        assert_eq!(answer, expected);
        if let Self::Read(key) = self {
            let expected = model.values(key);
            assert!(index.get(key)?.map_or(expected.is_empty(), |value| expected.contains(&value)));
            assert!(sorted_values(index, key) == expected);
            assert_eq!(index.count(key)?, expected.len() as u64);
        }
        Ok(())
    }

    /// For a damaged index, which may answer anything.
    pub fn attempt(&self, index: &HashIndex) {
        let _ = self.call(index);
    }

    fn call(&self, index: &HashIndex) -> Result<Option<u64>, Error> {
        let commit = match self {
            Self::Edit(Edit::Insert(key, value)) => index.insert(key, value)?,
            Self::Edit(Edit::InsertUnique(key, value)) => index.insert_unique(key, value)?,
            Self::Edit(Edit::Put(key, value)) => index.put(key, value)?,
            Self::Edit(Edit::Remove(key)) => index.remove(key)?,
            Self::Edit(Edit::RemoveValue(key, value)) => index.remove_value(key, value)?,
            Self::Batch(edits) => {
                let mut batch = Batch::new();
                edits.iter().for_each(|edit| _ = edit.add_to(&mut batch));
                index.commit(&batch)?
            }
            Self::Swap(key, old, new) => {
                let swapped = index.compare_and_swap(key, old.as_deref(), new.as_deref())?;
                return Ok(swapped.map(|commit| commit.removed()));
            }
            Self::Read(key) => return Ok(Some(index.values(key)?.count() as u64)),
            Self::Retain(divisor) => {
                return index.retain(|key, value| is_kept(*divisor, key, value)).map(Some);
            }
            Self::Vacuum => return index.vacuum().map(|()| Some(0)),
            Self::Compact => return index.compact().map(|()| Some(0)),
            Self::Checkpoint => return Ok(index.store().checkpoint().map(|()| Some(0))?),
        };
        Ok(Some(commit.removed()))
    }
}
