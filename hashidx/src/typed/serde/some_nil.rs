//! Finds a `Some` of something that MessagePack stores as nil, which would read back as `None`.

use rmp_serde::encode::Error;
use serde::ser::{self, Error as _, Serialize, Serializer};

const NIL: u8 = 0xc0;

/// `bytes` are those of `value`.
pub(super) fn refuse(value: &impl Serialize, bytes: &[u8]) -> Result<(), Error> {
    if bytes.contains(&NIL) { value.serialize(Walk::Outside) } else { Ok(()) }
}

/// A serializer that writes nothing. It knows whether its value is directly within a `Some`.
#[derive(Clone, Copy)]
enum Walk {
    Outside,
    InSome,
}

/// Defines methods of [`Serializer`] that ignore their arguments and return `$ok`.
macro_rules! ignore {
    ($ok:expr => $type:ty: $($method:ident($($argument:ty),*))+) => {
        $(fn $method(self, $(_: $argument),*) -> Result<$type, Error> { Ok($ok) })+
    };
}

type Name = &'static str;

impl Serializer for Walk {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(Self::InSome)
    }

    fn serialize_none(self) -> Result<(), Error> {
        match self {
            Self::Outside => Ok(()),
            Self::InSome => Err(Error::custom("a `Some` of nothing would read back as `None`")),
        }
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.serialize_none()
    }

    fn serialize_newtype_struct<T>(self, _: Name, value: &T) -> Result<(), Error>
    where
        T: Serialize + ?Sized,
    {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T>(self, _: Name, _: u32, _: Name, value: &T) -> Result<(), Error>
    where
        T: Serialize + ?Sized,
    {
        value.serialize(Self::Outside)
    }

    ignore! { () => ():
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u128(u128) serialize_i128(i128) serialize_f32(f32) serialize_f64(f64)
        serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }

    ignore! { Self::Outside => Self:
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_tuple_struct(Name, usize) serialize_tuple_variant(Name, u32, Name, usize)
        serialize_struct(Name, usize) serialize_struct_variant(Name, u32, Name, usize)
    }
}

/// Implements the traits of compound values, so that each walks its members.
macro_rules! walk_members {
    ($($compound:ident: $($method:ident($($name:ty)?))+;)+) => {$(
        impl ser::$compound for Walk {
            type Ok = ();
            type Error = Error;

            $(fn $method<T>(&mut self, $(_: $name,)? member: &T) -> Result<(), Error>
            where
                T: Serialize + ?Sized,
            {
                member.serialize(*self)
            })+

            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )+};
}

walk_members! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key() serialize_value();
    SerializeStruct: serialize_field(Name);
    SerializeStructVariant: serialize_field(Name);
}
