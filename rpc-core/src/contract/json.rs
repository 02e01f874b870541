//! Writes JSON that SQS accepts, and that reads back as the same value.

use std::io;

use serde::ser::{self, Error as _, Serialize};
use serde_json::ser::{CompactFormatter, Formatter};
use serde_json::{Error, Result};

/// Writes JSON that SQS accepts as a message body, for use with raw calls and handlers.
///
/// JSON allows U+FFFE and U+FFFF unescaped, but SQS does not.
///
/// # Errors
/// When JSON has no form for `value`: NaN, infinity, or a map whose keys are not text or numbers.
///
/// ```
/// assert_eq!(sqs_rpc_core::to_json("\u{ffff}").unwrap(), r#""\uffff""#);
/// assert!(sqs_rpc_core::to_json(&Some(f64::NAN)).is_err());
/// ```
pub fn to_json<T: Serialize + ?Sized>(value: &T) -> Result<String> {
    let mut bytes = Vec::with_capacity(128);
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, Exact))?;
    let json = String::from_utf8(bytes).map_err(Error::custom)?;
    // serde_json writes NaN and infinity as null, and has no setting for that.
    if json.contains("null") {
        value.serialize(AllFinite)?;
    }
    if json.is_ascii() || !json.contains(['\u{fffe}', '\u{ffff}']) {
        return Ok(json);
    }
    Ok(json.replace('\u{fffe}', r"\ufffe").replace('\u{ffff}', r"\uffff"))
}

struct Exact;

impl Formatter for Exact {
    /// Inside a tagged enum or a flattened field, serde reads an `f32` as an `f64` first. The
    /// shortest text of just this one is changed by being rounded twice.
    fn write_f32<W: io::Write + ?Sized>(&mut self, writer: &mut W, value: f32) -> io::Result<()> {
        match value.abs() == 7.038531e-26 {
            true => CompactFormatter.write_f64(writer, value.into()),
            false => CompactFormatter.write_f32(writer, value),
        }
    }
}

/// Walks a value, and fails at a number that JSON lacks.
struct AllFinite;

/// Methods whose arguments hold no other value, each with what it gives.
macro_rules! pass {
    ($($method:ident($($argument:ty),*)),+ => $output:ty = $value:expr) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$output> {
            Ok($value)
        }
    )+};
}

/// Methods whose last argument is a value.
macro_rules! descend {
    ($self:ty: $($method:ident($($argument:ty),*)),+) => {$(
        fn $method<T: Serialize + ?Sized>(self: $self, $(_: $argument,)* value: &T) -> Result<()> {
            value.serialize(Self)
        }
    )+};
}

macro_rules! compounds {
    ($($kind:ident: $($method:ident($($argument:ty),*)),+;)+) => {$(
        impl ser::$kind for AllFinite {
            type Ok = ();
            type Error = Error;
            descend!(&mut Self: $($method($($argument),*)),+);
            pass!(end() => () = ());
        }
    )+};
}

impl ser::Serializer for AllFinite {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, value: f32) -> Result<()> {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Result<()> {
        match value.is_finite() {
            true => Ok(()),
            false => Err(Error::custom(format_args!("JSON has no {value}"))),
        }
    }

    pass! {
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_bool(bool), serialize_char(char),
        serialize_str(&str), serialize_bytes(&[u8]), serialize_none(), serialize_unit(),
        serialize_unit_struct(&str), serialize_unit_variant(&str, u32, &str)
        => () = ()
    }
    pass! {
        serialize_seq(Option<usize>), serialize_map(Option<usize>), serialize_tuple(usize),
        serialize_tuple_struct(&str, usize), serialize_tuple_variant(&str, u32, &str, usize),
        serialize_struct(&str, usize), serialize_struct_variant(&str, u32, &str, usize)
        => Self = Self
    }
    descend! {
        Self: serialize_some(), serialize_newtype_struct(&str),
        serialize_newtype_variant(&str, u32, &str)
    }
}

compounds! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(&str);
    SerializeStructVariant: serialize_field(&str);
}
