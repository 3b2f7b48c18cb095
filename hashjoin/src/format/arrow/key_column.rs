//! A key column of any type, as either words or byte strings.

use arrow_array::cast::AsArray;
use arrow_array::types::Float16Type;
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BinaryViewArray, LargeBinaryArray,
};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use pagecache::memory::prefetch;

use super::key_class::value_type;
use super::lanes;
use crate::extent::Extent;

/// The word of every 64-bit NaN.
const F64_NAN_WORD: u64 = f64::INFINITY.to_bits() + 1;

/// Whether values sort as the integers that hold them.
fn has_range(data_type: &DataType) -> bool {
    let data_type = value_type(data_type);
    let is_ordered = !data_type.is_floating() && !matches!(data_type, DataType::Interval(_));
    is_ordered && data_type.primitive_width().is_some_and(|width| width <= 16)
}

/// Makes an array of what [`KeyColumn::extent`] found.
pub fn bounds(data_type: &DataType, bounds: [i128; 2]) -> Option<ArrayRef> {
    let data_type = value_type(data_type);
    let values = match data_type.primitive_width()? {
        16 => Buffer::from_vec(bounds.to_vec()),
        width => lanes::narrow(bounds.into_iter().map(|bound| bound as u64), width),
    };
    lanes::array(data_type, 2, values, None).ok()
}

#[derive(Debug)]
pub struct KeyColumn {
    pub values: KeyValues,
    pub nulls: Option<NullBuffer>,
}

#[derive(Debug)]
pub enum KeyValues {
    /// Equal just if the values are.
    Words(ScalarBuffer<u64>),
    Bytes(ByteValues),
}

#[derive(Debug)]
pub enum ByteValues {
    Small(BinaryArray),
    Large(LargeBinaryArray),
    View(BinaryViewArray),
    Fixed(Buffer, usize),
    Dictionary(Vec<usize>, Box<ByteValues>),
}

impl ByteValues {
    /// `None` unless the array holds strings, binaries or values wider than a word.
    pub fn new(array: &dyn Array) -> Option<Self> {
        Some(match array.data_type() {
            DataType::Utf8 => Self::Small(array.as_string::<i32>().clone().into()),
            DataType::LargeUtf8 => Self::Large(array.as_string::<i64>().clone().into()),
            DataType::Utf8View => Self::View(array.as_string_view().clone().to_binary_view()),
            DataType::Binary => Self::Small(array.as_binary().clone()),
            DataType::LargeBinary => Self::Large(array.as_binary().clone()),
            DataType::BinaryView => Self::View(array.as_binary_view().clone()),
            &DataType::FixedSizeBinary(width) => {
                Self::Fixed(lanes::raw(array, width as usize), width as usize)
            }
            DataType::Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                let values = Self::new(dictionary.values())?;
                if dictionary.values().is_empty() {
                    return Some(Self::Fixed(Buffer::default(), 0));
                }
                Self::Dictionary(dictionary.normalized_keys(), Box::new(values))
            }
            other => {
                let width = other.primitive_width().filter(|&width| width > 8)?;
                Self::Fixed(lanes::raw(array, width), width)
            }
        })
    }

    // Out of line, it adds about 4% to the instructions of a join on short strings.
    #[inline(always)]
    pub fn get(&self, row: usize) -> &[u8] {
        match self {
            Self::Small(array) => array.value(row),
            Self::Large(array) => array.value(row),
            Self::View(array) => array.value(row),
            Self::Fixed(bytes, width) => &bytes[row * width..][..*width],
            Self::Dictionary(keys, values) => values.get_out_of_line(keys[row]),
        }
    }

    /// Breaks the recursion, so that `get` can be inlined.
    #[inline(never)]
    fn get_out_of_line(&self, row: usize) -> &[u8] {
        self.get(row)
    }

    /// Prefetches what `get` reads.
    #[inline]
    pub fn prefetch(&self, row: usize) {
        match self {
            Self::Small(array) => prefetch(array.value_offsets().as_ptr().wrapping_add(row)),
            Self::Large(array) => prefetch(array.value_offsets().as_ptr().wrapping_add(row)),
            Self::View(array) => prefetch(array.views().as_ptr().wrapping_add(row)),
            Self::Dictionary(keys, _) => prefetch(keys.as_ptr().wrapping_add(row)),
            Self::Fixed(..) => {}
        }
    }
}

impl KeyColumn {
    pub fn new(array: &dyn Array, class: &DataType) -> Self {
        let values = ByteValues::new(array).map(KeyValues::Bytes);
        let values = values.unwrap_or_else(|| widen(words(array), array.data_type(), class));
        Self { values, nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0) }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// The range of the values that are not NULL, where the type has one.
    pub fn extent(&self, data_type: &DataType, len: usize) -> Extent<i128> {
        let rows = (0..len).filter(|&row| !self.is_null(row));
        match &self.values {
            _ if !has_range(data_type) => Extent(None),
            KeyValues::Words(words) if value_type(data_type).is_unsigned_integer() => {
                Extent::of(rows.map(|row| words[row])).widened()
            }
            KeyValues::Words(words) => Extent::of(rows.map(|row| words[row] as i64)).widened(),
            KeyValues::Bytes(bytes) => {
                Extent::of(rows.flat_map(|row| bytes.get(row).try_into()).map(i128::from_ne_bytes))
            }
        }
    }
}

/// Gives the words of a column of type `from` the form of its class. Up to 64 bits, an integer's
/// word is the same at any width.
fn widen(words: ScalarBuffer<u64>, from: &DataType, class: &DataType) -> KeyValues {
    type Half = <Float16Type as ArrowPrimitiveType>::Native;
    let floats = |value: fn(u64) -> f64| {
        let word = |value: f64| if value.is_nan() { F64_NAN_WORD } else { value.to_bits() };
        KeyValues::Words(words.iter().map(|&narrow| word(value(narrow))).collect())
    };
    let integers = |value: fn(u64) -> i128| {
        let values: Vec<_> = words.iter().map(|&word| value(word)).collect();
        KeyValues::Bytes(ByteValues::Fixed(values.into(), size_of::<i128>()))
    };
    match (value_type(from), class) {
        (DataType::Float16, DataType::Float64) => floats(|it| Half::from_bits(it as u16).into()),
        (DataType::Float32, DataType::Float64) => floats(|it| f32::from_bits(it as u32).into()),
        (DataType::UInt64, DataType::Decimal128(..)) => integers(i128::from),
        (_, DataType::Decimal128(..)) => integers(|it| it.cast_signed().into()),
        _ => KeyValues::Words(words),
    }
}

fn words(array: &dyn Array) -> ScalarBuffer<u64> {
    let data_type = array.data_type();
    if let Some(dictionary) = array.as_any_dictionary_opt().filter(|it| !it.values().is_empty()) {
        let values = dictionary.values();
        // A few rows of a large dictionary should not pay for all of it.
        if values.len() > array.len()
            && let Ok(taken) = arrow_select::take::take(values, dictionary.keys(), None)
        {
            return words(&taken);
        }
        let values = words(values);
        return dictionary.normalized_keys().into_iter().map(|key| values[key]).collect();
    }
    if let Some(booleans) = array.as_boolean_opt() {
        return booleans.values().iter().map(u64::from).collect();
    }
    let Some(width) = data_type.primitive_width() else { return vec![0; array.len()].into() };
    let bytes = lanes::raw(array, width);
    if width == 8 && !data_type.is_floating() && bytes.as_ptr().cast::<u64>().is_aligned() {
        return bytes.into();
    }
    let mut words = Vec::with_capacity(array.len());
    lanes::widen(&bytes, width, &mut words);
    let mask = u64::MAX >> (64 - 8 * width);
    if data_type.is_unsigned_integer() {
        words.iter_mut().for_each(|word| *word &= mask);
    } else if data_type.is_floating() {
        let infinity = match width {
            2 => 0x7c00,
            4 => f32::INFINITY.to_bits().into(),
            _ => f64::INFINITY.to_bits(),
        };
        for word in &mut words {
            *word = match *word & mask >> 1 {
                0 => 0,
                magnitude if magnitude > infinity => infinity + 1,
                _ => *word & mask,
            };
        }
    }
    words.into()
}
