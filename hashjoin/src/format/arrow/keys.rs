//! From a row's key columns to its word.

use arrow_array::ArrayRef;
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;

use super::key_class::word_bits;
use super::key_column::{ByteValues, KeyColumn, KeyValues};
use super::lanes;
use crate::hash::{BytesHasher, Mixer, ShortKey};

#[derive(Debug, Default)]
pub struct Keys {
    pub words: ScalarBuffer<u64>,
    /// Which rows can match, unless all can.
    pub live: Option<NullBuffer>,
    pub columns: Vec<KeyColumn>,
    /// Whether the words are the buffer of the one key column, and so take no memory.
    pub is_borrowed: bool,
    /// The length of the longest string that was hashed.
    longest_bytes: usize,
}

impl Keys {
    /// The one column, if there is no other and it holds strings.
    pub fn strings(&self) -> Option<&ByteValues> {
        match &self.columns[..] {
            [KeyColumn { values: KeyValues::Bytes(strings), .. }] => Some(strings),
            _ => None,
        }
    }

    pub fn are_short_strings(&self) -> bool {
        self.strings().is_some() && self.longest_bytes <= ShortKey::BYTES_MAX
    }
}

#[derive(Debug)]
pub struct KeyCoder {
    classes: Vec<DataType>,
    /// The bits of each column, if all of them fit in a word, with a flag each if NULLs match.
    fields: Option<Vec<u32>>,
    pub nulls_equal: bool,
    mixer: Mixer,
    hasher: BytesHasher,
}

impl KeyCoder {
    pub fn new(classes: &[DataType], nulls_equal: bool, mixer: Mixer) -> Self {
        let fields = classes.iter().map(word_bits).collect::<Option<Vec<_>>>().filter(|fields| {
            fields.iter().map(|bits| bits + u32::from(nulls_equal)).sum::<u32>() <= u64::BITS
        });
        Self {
            classes: classes.to_vec(),
            fields,
            nulls_equal,
            mixer,
            hasher: BytesHasher::new(mixer),
        }
    }

    pub fn is_exact(&self) -> bool {
        self.fields.is_some()
    }

    /// How many of the key columns must be compared where words agree. A last column of words is
    /// added to the hash of the others, so it is equal if they are.
    pub fn compared_columns(&self) -> usize {
        let is_implied = self.classes.last().and_then(word_bits).is_some() && !self.nulls_equal;
        self.classes.len() - usize::from(is_implied)
    }

    /// The most that a row's encoded columns take.
    pub fn columns_row_bytes(&self) -> usize {
        let may_be_widened = |class: &DataType| matches!(class, DataType::Decimal128(..));
        self.classes.iter().map(|class| if may_be_widened(class) { 16 } else { 8 }).sum()
    }

    /// Takes at least one column, all of one length.
    pub fn encode<'a>(&self, mut arrays: impl Iterator<Item = &'a ArrayRef> + Clone) -> Keys {
        let columns = arrays.clone().zip(&self.classes);
        let columns: Vec<_> = columns.map(|(array, class)| KeyColumn::new(array, class)).collect();
        let first = arrays.next().expect("a join has a key");
        let (len, mut longest_bytes) = (first.len(), 0);
        let words = match (&self.fields, &columns[..]) {
            (Some(_), [KeyColumn { values: KeyValues::Words(words), .. }]) if !self.nulls_equal => {
                words.clone()
            }
            (Some(fields), _) => self.pack(fields, &columns, len).into(),
            (None, _) => self.hash(&columns, len, &mut longest_bytes).into(),
        };
        let nulls = columns.iter().filter(|_| !self.nulls_equal).map(|it| it.nulls.as_ref());
        let live = nulls.fold(None, |live, nulls| NullBuffer::union(live.as_ref(), nulls));
        let is_borrowed = first.data_type().primitive_width() == Some(8)
            && lanes::raw(first, 8).as_ptr() == words.as_ptr().cast();
        Keys { words, live, columns, is_borrowed, longest_bytes }
    }

    fn pack(&self, fields: &[u32], columns: &[KeyColumn], len: usize) -> Vec<u64> {
        let mut words = vec![0u64; len];
        for (&bits, column) in fields.iter().zip(columns) {
            let KeyValues::Words(values) = &column.values else { continue };
            let (shift, null) = (bits + u32::from(self.nulls_equal), 1 << bits);
            for (row, (word, value)) in words.iter_mut().zip(values).enumerate() {
                let is_null = self.nulls_equal && column.is_null(row);
                *word = word.unbounded_shl(shift) | if is_null { null } else { value & (null - 1) };
            }
        }
        words
    }

    fn hash(&self, columns: &[KeyColumn], len: usize, longest_bytes: &mut usize) -> Vec<u64> {
        let mut words = vec![0; len];
        for (number, column) in columns.iter().enumerate() {
            let add = |word: &mut u64, own: u64| {
                let earlier = if number == 0 { 0 } else { self.mixer.mix(*word).rotate_left(32) };
                *word = earlier.wrapping_add(own);
            };
            if let (KeyValues::Words(values), None) = (&column.values, &column.nulls) {
                words.iter_mut().zip(values.iter()).for_each(|(word, &own)| add(word, own));
                continue;
            }
            for (row, word) in words.iter_mut().enumerate() {
                let own = match &column.values {
                    _ if column.is_null(row) => self.mixer.seed(),
                    KeyValues::Words(values) => values[row],
                    KeyValues::Bytes(values) => {
                        let string = values.get(row);
                        *longest_bytes = string.len().max(*longest_bytes);
                        self.hasher.word(string)
                    }
                };
                add(word, own);
            }
        }
        words
    }
}
