//! The serializer that turns a Rust value into a [`Value`], stopping as soon as it passes a limit.

use std::{any::type_name, collections::BTreeMap, io};

use serde::{Serialize, Serializer, ser};

use super::{ENTRIES, Error, MAX_BYTES, MAX_DEPTH, SOME, Value, escape_key, is_secret_name};

/// Options and newtypes add no level to the JSON, but they do use the stack.
const MAX_WRAPPERS: usize = 4 * MAX_DEPTH;
/// `serde_json` passes raw values and long numbers as structs of JSON text, named like this.
const JSON_TEXT: &str = "$serde_json::private::";

/// How many bytes of JSON a call has used.
#[derive(Clone, Default)]
pub(crate) struct Budget {
    used: usize,
}

impl Budget {
    pub fn encode<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<Value, Error> {
        value.serialize(Encoder { budget: self, depth: 0, wrappers: 0, somes: 0 })
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.used = self.used.saturating_add(bytes);
        if self.used > MAX_BYTES { Err(Error::TooLarge) } else { Ok(()) }
    }

    fn spend_on(&mut self, scalar: impl Serialize) -> Result<(), Error> {
        serde_json::to_writer(self, &scalar).map_err(|_| Error::TooLarge)
    }
}

impl io::Write for Budget {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        self.spend(json.len()).map(|()| json.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Encoder<'a> {
    budget: &'a mut Budget,
    depth: usize,
    wrappers: usize,
    /// How many `Some`s directly enclose this value.
    somes: usize,
}

impl<'a> Encoder<'a> {
    fn scalar(self, value: Value) -> Result<Value, Error> {
        self.budget.spend_on(&value).map(|()| value)
    }

    fn unwrap(self, somes: usize) -> Result<Self, Error> {
        if self.wrappers == MAX_WRAPPERS {
            return Err(Error::TooDeep);
        }
        Ok(Self { wrappers: self.wrappers + 1, somes: self.somes + somes, ..self })
    }

    /// Opens an array or object, inside a one-member object if it is an enum's variant.
    fn open(self, variant: Option<&'static str>) -> Result<Compound<'a>, Error> {
        let depth = self.depth + 1 + usize::from(variant.is_some());
        if depth > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        self.budget.spend("[]".len() + variant.map_or(0, |name| name.len() + r#"{"":}"#.len()))?;
        Ok(Compound {
            inside: Self { depth, somes: 0, ..self },
            variant,
            items: Vec::new(),
            members: BTreeMap::new(),
            key: Value::Null,
        })
    }

    fn child(&mut self, deeper: usize) -> Encoder<'_> {
        Encoder { budget: self.budget, depth: self.depth + deeper, ..*self }
    }
}

fn object(key: &str, value: Value) -> Value {
    Value::Object(BTreeMap::from([(key.to_owned(), value)]))
}

macro_rules! scalars {
    ($($method:ident($type:ty) => $make:expr;)*) => {$(
        fn $method(self, value: $type) -> Result<Value, Error> {
            self.scalar($make(value.into()))
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($type:ty),*);)*) => {$(
        fn $method(self, $(_: $type),*) -> Result<Compound<'a>, Error> {
            self.open(None)
        }
    )*};
}

impl<'a> Serializer for Encoder<'a> {
    type Ok = Value;
    type Error = Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Struct<'a>;
    type SerializeStructVariant = Compound<'a>;

    scalars! {
        serialize_bool(bool) => Value::Bool;
        serialize_i8(i8) => Value::Int;
        serialize_i16(i16) => Value::Int;
        serialize_i32(i32) => Value::Int;
        serialize_i64(i64) => Value::Int;
        serialize_i128(i128) => Value::Int;
        serialize_u8(u8) => Value::Int;
        serialize_u16(u16) => Value::Int;
        serialize_u32(u32) => Value::Int;
        serialize_u64(u64) => Value::Int;
        serialize_u128(u128) => Value::unsigned;
        serialize_char(char) => Value::String;
    }

    compounds! {
        serialize_seq(Option<usize>);
        serialize_tuple(usize);
        serialize_tuple_struct(&'static str, usize);
        serialize_map(Option<usize>);
    }

    fn serialize_f32(self, number: f32) -> Result<Value, Error> {
        // By way of text, so that an approver sees 0.1 and not 0.10000000149011612.
        self.serialize_f64(number.to_string().parse().unwrap_or(f64::NAN))
    }

    fn serialize_f64(self, number: f64) -> Result<Value, Error> {
        if number.is_finite() { self.scalar(Value::Float(number)) } else { Err(Error::NotFinite) }
    }

    fn serialize_str(self, text: &str) -> Result<Value, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        self.budget.spend_on(text).map(|()| Value::String(text.to_owned()))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<Value, Error> {
        self.collect_seq(bytes)
    }

    fn serialize_unit(self) -> Result<Value, Error> {
        if self.depth + self.somes > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let null = (0..self.somes).fold(Value::Null, |inner, _| object(SOME, inner));
        self.scalar(null)
    }

    fn serialize_none(self) -> Result<Value, Error> {
        self.serialize_unit()
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<Value, Error> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Value, Error> {
        value.serialize(self.unwrap(1)?)
    }

    fn serialize_newtype_struct<T>(self, _: &'static str, value: &T) -> Result<Value, Error>
    where
        T: Serialize + ?Sized,
    {
        value.serialize(self.unwrap(0)?)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<Value, Error> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<Value, Error> {
        self.collect_map([(variant, value)])
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'a>, Error> {
        self.open(Some(variant))
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Compound<'a>, Error> {
        self.open(Some(variant))
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Struct<'a>, Error> {
        if name.starts_with(JSON_TEXT) {
            return Ok(Struct::JsonText(self, Value::Null));
        }
        self.open(None).map(Struct::Fields)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<Value, Error> {
        let items = items.into_iter();
        // Each item takes at least two bytes, so a huge buffer is refused before it is read.
        if items.size_hint().0 > MAX_BYTES / 2 {
            return Err(Error::TooLarge);
        }
        let mut array = self.open(None)?;
        for item in items {
            array.push(&item)?;
        }
        // A hash set's order changes with each process, and only its name tells it from a list.
        // Were the name to change, an approval would miss its call, and never match another.
        if type_name::<I>().split('<').next().is_some_and(|path| path.ends_with("::HashSet")) {
            array.items.sort_by_cached_key(Value::to_string);
        }
        array.close_array()
    }
}

/// An array or object that is being filled.
struct Compound<'a> {
    inside: Encoder<'a>,
    variant: Option<&'static str>,
    /// An array's items, or an object's `[key, value]` entries whose keys are not text.
    items: Vec<Value>,
    members: BTreeMap<String, Value>,
    key: Value,
}

impl Compound<'_> {
    fn next<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<Value, Error> {
        let first = self.items.is_empty() && self.members.is_empty();
        self.inside.budget.spend(usize::from(!first))?;
        value.serialize(self.inside.child(0))
    }

    fn push<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Error> {
        self.next(item).map(|item| self.items.push(item))
    }

    fn insert<T: Serialize + ?Sized>(&mut self, key: Value, value: &T) -> Result<(), Error> {
        self.inside.budget.spend(":".len())?;
        let Value::String(key) = key else {
            let entry = self.inside.child(1).serialize_tuple(2)?;
            if entry.inside.depth + depth_of(&key) > MAX_DEPTH {
                return Err(Error::TooDeep);
            }
            let value = value.serialize(entry.inside)?;
            self.items.push(Value::Array(vec![key, value]));
            return Ok(());
        };
        match value.serialize(self.inside.child(0)) {
            Err(fault) if is_secret_name(&key) => Err(fault.about_a_secret()),
            value => match self.members.insert(escape_key(key), value?) {
                Some(_) => Err(Error::RepeatedKey),
                None => Ok(()),
            },
        }
    }

    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Error> {
        let key = self.next(name)?;
        self.insert(key, value)
    }

    fn close_array(self) -> Result<Value, Error> {
        Ok(tagged(self.variant, Value::Array(self.items)))
    }

    fn close_object(mut self) -> Result<Value, Error> {
        if !self.items.is_empty() {
            let key_of = |entry: &Value| match entry {
                Value::Array(pair) => pair.first().map(Value::to_string),
                _ => None,
            };
            self.items.sort_by_cached_key(key_of);
            if self.items.windows(2).any(|pair| key_of(&pair[0]) == key_of(&pair[1])) {
                return Err(Error::RepeatedKey);
            }
            self.members.insert(ENTRIES.into(), Value::Array(self.items));
        }
        Ok(tagged(self.variant, Value::Object(self.members)))
    }
}

fn tagged(variant: Option<&str>, value: Value) -> Value {
    match variant {
        Some(name) => object(&escape_key(name.into()), value),
        None => value,
    }
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}

macro_rules! fill {
    ($($trait:ident: $method:ident($($name:ident)?) => $add:ident, $close:ident;)*) => {$(
        impl ser::$trait for Compound<'_> {
            type Ok = Value;
            type Error = Error;

            fn $method<T>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), Error>
            where
                T: Serialize + ?Sized,
            {
                self.$add($($name,)? value)
            }

            fn end(self) -> Result<Value, Error> {
                self.$close()
            }
        }
    )*};
}

fill! {
    SerializeSeq: serialize_element() => push, close_array;
    SerializeTuple: serialize_element() => push, close_array;
    SerializeTupleStruct: serialize_field() => push, close_array;
    SerializeTupleVariant: serialize_field() => push, close_array;
    SerializeStructVariant: serialize_field(name) => field, close_object;
}

impl ser::SerializeMap for Compound<'_> {
    type Ok = Value;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.next(key).map(|key| self.key = key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let key = std::mem::replace(&mut self.key, Value::Null);
        self.insert(key, value)
    }

    fn end(self) -> Result<Value, Error> {
        self.close_object()
    }
}

enum Struct<'a> {
    Fields(Compound<'a>),
    /// Read as the JSON that it is, so that rules and redaction see inside it.
    JsonText(Encoder<'a>, Value),
}

impl ser::SerializeStruct for Struct<'_> {
    type Ok = Value;
    type Error = Error;

    fn serialize_field<T>(&mut self, name: &'static str, value: &T) -> Result<(), Error>
    where
        T: Serialize + ?Sized,
    {
        match self {
            Self::Fields(fields) => fields.field(name, value),
            Self::JsonText(_, parsed) => {
                let text = serde_json::to_value(value)?;
                let text = text.as_str().filter(|text| text.len() <= MAX_BYTES);
                Value::parse(text.ok_or(Error::TooLarge)?).map(|value| *parsed = value)
            }
        }
    }

    fn end(self) -> Result<Value, Error> {
        match self {
            Self::Fields(fields) => fields.close_object(),
            Self::JsonText(encoder, parsed) => parsed.serialize(encoder),
        }
    }
}
