//! One dictionary for all the values that a column's input has used.

use std::collections::{HashMap, HashSet};
use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{
    AnyDictionaryArray, Array, ArrayData, ArrayRef, AsArray, UInt32Array, make_array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use hashjoin::arrow::batches::{compact, copy_rows};

use crate::concat::{batch_of, concat_arrays};
use crate::error::convert;

/// What the two hash tables take for a value, beside its bytes.
const ENTRY_BYTES: usize = 96;

pub struct Codebook {
    /// Gives equal values of any type equal bytes.
    converter: RowConverter,
    values_max: usize,
    seen: HashSet<Box<[u8]>>,
    /// The values that were seen, each once.
    parts: Vec<ArrayRef>,
    parts_bytes: usize,
    /// The latest dictionary of the input, and which of its values have been looked at.
    latest: Option<(ArrayRef, Vec<bool>)>,
    /// Whether the input has had no other. Then the output gets that very one, as do other tables'.
    is_sole: bool,
    /// The output's dictionary, and the key of each value. Both are made when first needed.
    common: Option<ArrayRef>,
    keys: HashMap<Box<[u8]>, u32>,
}

impl Codebook {
    /// For a dictionary of this type. `None` if its values cannot be compared.
    pub fn new(data_type: &DataType) -> Option<Self> {
        let DataType::Dictionary(keys, values) = data_type else { return None };
        Some(Self {
            converter: RowConverter::new(vec![SortField::new(DataType::clone(values))]).ok()?,
            values_max: 1 << (8 * keys.primitive_width()? - usize::from(keys.is_signed_integer())),
            seen: HashSet::new(),
            parts: Vec::new(),
            parts_bytes: 0,
            latest: None,
            is_sole: true,
            common: None,
            keys: HashMap::new(),
        })
    }

    /// The most that it takes, with the output's dictionary.
    pub fn bytes(&self) -> usize {
        let latest_bytes = self.latest.as_ref().map_or(0, |it| it.0.get_array_memory_size());
        2 * latest_bytes + 4 * self.parts_bytes + self.seen.len() * ENTRY_BYTES
    }

    /// Returns whether the keys can still tell all values apart.
    pub fn observe(&mut self, data: &ArrayData) -> Result<bool> {
        let array = make_array(data.clone());
        let (dictionary, values) = (array.as_any_dictionary(), array.as_any_dictionary().values());
        if values.is_empty() {
            return Ok(true);
        }
        if !self.latest.as_ref().is_some_and(|(latest, _)| is_same(latest, values)) {
            if self.latest.is_some() && std::mem::take(&mut self.is_sole) {
                self.forget_common();
            }
            self.latest = Some((Arc::clone(values), vec![false; self.named(values)]));
        }
        let (_, is_known) = self.latest.as_mut().expect("set above");
        let mut fresh = first_uses(dictionary, is_known);
        let mut contents = self.contents(values, &fresh)?.into_iter();
        fresh.retain(|_| self.seen.insert(contents.next().expect("one for each")));
        if !fresh.is_empty() {
            let part = compact(&batch_of(&pick(values, &fresh)?)?).map_err(convert)?;
            self.parts_bytes += part.column(0).get_buffer_memory_size();
            self.parts.push(Arc::clone(part.column(0)));
            if !self.is_sole {
                self.forget_common();
            }
        }
        Ok(self.seen.len() <= self.values_max)
    }

    /// The same rows with the common dictionary. `None` if they have it already, or cannot.
    pub fn recode(&mut self, data: &ArrayData) -> Result<Option<ArrayData>> {
        let Some((latest, _)) = &self.latest else { return Ok(None) };
        if self.common.is_none() {
            self.common =
                if self.is_sole { Some(Arc::clone(latest)) } else { concat_arrays(&self.parts)? };
        }
        let array = make_array(data.clone());
        let (dictionary, values) = (array.as_any_dictionary(), array.as_any_dictionary().values());
        let Some(common) = self.common.clone().filter(|it| !is_same(it, values)) else {
            return Ok(None);
        };
        if self.keys.is_empty() {
            let all: Vec<_> = (0..self.named(&common)).collect();
            self.keys = self.contents(&common, &all)?.into_iter().zip(0..).collect();
        }
        let used = first_uses(dictionary, &mut vec![false; self.named(values)]);
        let mut new_keys = vec![0; self.named(values)];
        for (&old, contents) in used.iter().zip(self.contents(values, &used)?) {
            let Some(&new) = self.keys.get(&contents) else { return Ok(None) };
            new_keys[old] = new;
        }
        let keys: UInt32Array = keys(dictionary).map(|key| key.map(|key| new_keys[key])).collect();
        let keys = cast(&keys, dictionary.keys().data_type())?.to_data().into_builder();
        Ok(Some(keys.data_type(data.data_type().clone()).add_child_data(common.to_data()).build()?))
    }

    fn forget_common(&mut self) {
        self.common = None;
        self.keys.clear();
    }

    /// How many of a dictionary's values a key can name.
    fn named(&self, values: &ArrayRef) -> usize {
        values.len().min(self.values_max)
    }

    fn contents(&self, values: &ArrayRef, rows: &[usize]) -> Result<Vec<Box<[u8]>>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let contents = self.converter.convert_columns(&[pick(values, rows)?])?;
        Ok(contents.iter().map(|row| row.as_ref().into()).collect())
    }
}

fn is_same(one: &ArrayRef, other: &ArrayRef) -> bool {
    one.to_data().ptr_eq(&other.to_data())
}

fn keys(dictionary: &dyn AnyDictionaryArray) -> impl Iterator<Item = Option<usize>> {
    // Arrow panics for a dictionary without values, whose keys are all NULL.
    let keys = if dictionary.values().is_empty() { vec![] } else { dictionary.normalized_keys() };
    (0..dictionary.len()).map(move |row| dictionary.is_valid(row).then(|| keys[row]))
}

/// The keys in use that are not known yet. They are from now on.
fn first_uses(dictionary: &dyn AnyDictionaryArray, is_known: &mut [bool]) -> Vec<usize> {
    keys(dictionary).flatten().filter(|&key| !std::mem::replace(&mut is_known[key], true)).collect()
}

/// Some rows, at least one. Those of one array always fit in one batch if none is repeated.
fn pick(values: &ArrayRef, rows: &[usize]) -> Result<ArrayRef> {
    let places: Vec<_> = rows.iter().map(|&row| (0, row)).collect();
    let picked = copy_rows(slice::from_ref(&batch_of(values)?), &places).map_err(convert)?;
    Ok(Arc::clone(picked[0].column(0)))
}
