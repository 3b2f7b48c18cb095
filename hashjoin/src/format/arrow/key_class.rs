//! Which types can be joined with each other. A *class* is a type that stands for all types whose
//! values are compared in the same form.

use arrow_schema::DataType;

pub fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        plain => plain,
    }
}

/// `None` if the type cannot be a key.
pub fn key_class(data_type: &DataType) -> Option<DataType> {
    use DataType as T;
    Some(match value_type(data_type) {
        T::Utf8 | T::LargeUtf8 | T::Utf8View => T::Utf8,
        T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_) => T::Binary,
        // Precision and zone change how a value is shown, not what it is.
        T::Decimal32(_, scale) => T::Decimal32(0, *scale),
        T::Decimal64(_, scale) => T::Decimal64(0, *scale),
        T::Decimal128(_, scale) => T::Decimal128(0, *scale),
        T::Decimal256(_, scale) => T::Decimal256(0, *scale),
        T::Timestamp(unit, Some(_)) => T::Timestamp(*unit, Some("".into())),
        plain @ (T::Null | T::Boolean) => plain.clone(),
        plain => plain.primitive_width().map(|_| plain.clone())?,
    })
}

/// The class that holds every value of two classes, if they can be joined.
pub fn common_class(one: &DataType, other: &DataType) -> Option<DataType> {
    use DataType as T;
    if one == other {
        return Some(one.clone());
    }
    let wider = [one, other].into_iter().max_by_key(|class| class.primitive_width());
    if one.is_integer() && other.is_integer() {
        // An unsigned integer needs a signed one of twice its width.
        let signed_width = |class: &DataType| {
            class.primitive_width().map(|width| width << u8::from(class.is_unsigned_integer()))
        };
        return match signed_width(one).max(signed_width(other))? {
            _ if one.is_signed_integer() == other.is_signed_integer() => wider.cloned(),
            2 => Some(T::Int16),
            4 => Some(T::Int32),
            8 => Some(T::Int64),
            _ => Some(T::Decimal128(0, 0)),
        };
    }
    let scale = |class: &DataType| match *class {
        T::Decimal32(_, scale) | T::Decimal64(_, scale) | T::Decimal128(_, scale) => Some(scale),
        _ => None,
    };
    if scale(one).is_some() && scale(one) == scale(other) {
        return wider.cloned();
    }
    (one.is_floating() && other.is_floating()).then_some(T::Float64)
}

/// The bits that tell this class's values apart, if they fit in a word.
pub fn word_bits(class: &DataType) -> Option<u32> {
    match class {
        DataType::Null | DataType::Boolean => Some(1),
        _ => class.primitive_width().filter(|&width| width <= 8).map(|width| width as u32 * 8),
    }
}
