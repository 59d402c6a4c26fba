//! Turns the values that LangGraph's serializer writes into JSON. It runs no code of theirs.

use std::fmt::Write;

use rmpv::{ValueRef, decode::read_value_ref_with_max_depth};
use sessiondb::{Json, limits};
use sessiondb_langgraph::{Serialized, skip_msgpack_value};

use crate::entry::Value;

/// The serializer writes an object as a MessagePack extension of one of these types. It holds a list of the
/// object's module, its class and its content.
const OBJECT_TYPES: std::ops::RangeInclusive<i8> = 0..=5;
/// An extension of this type holds the whole value of a delta channel.
const SNAPSHOT_TYPE: i8 = 7;
/// The decoder counts up to two levels for each of JSON's.
const MOST_DECODED_LEVELS: usize = 2 * limits::JSON_DEPTH;

pub(crate) fn to_value(value: &Serialized) -> Value {
    let json = match value.format.as_str() {
        _ if value.is_encrypted() => return Value::Encrypted,
        "msgpack" => to_json(&value.bytes),
        "json" => str::from_utf8(&value.bytes).ok().and_then(|text| Json::parse(text).ok()),
        "null" => Json::parse("null").ok(),
        _ => None,
    };
    json.map_or_else(|| Value::Unreadable(value.format.clone()), Value::Json)
}

/// The value inside, if this is the snapshot of a delta channel.
pub(crate) fn inside_snapshot(value: &Serialized) -> Option<Serialized> {
    let mut rest = &value.bytes[..];
    let is_snapshot = value.format == "msgpack"
        && rmp::decode::read_ext_meta(&mut rest).ok()?.typeid == SNAPSHOT_TYPE;
    is_snapshot
        .then(|| Serialized { format: value.format.clone(), bytes: value.bytes.slice_ref(rest) })
}

/// The items of a list, still encoded, one after another.
#[derive(Clone, Copy)]
pub(crate) struct List<'a> {
    pub count: u64,
    pub items: &'a [u8],
}

impl<'a> List<'a> {
    pub fn of(value: &'a Serialized) -> Option<Self> {
        let mut items = (value.format == "msgpack").then_some(&value.bytes[..])?;
        let count = rmp::decode::read_array_len(&mut items).ok()?.into();
        Some(Self { count, items })
    }

    /// The items that follow those of `earlier`, if this starts with them.
    pub fn after(self, earlier: Self) -> Option<Self> {
        Some(Self {
            count: self.count.checked_sub(earlier.count)?,
            items: self.items.strip_prefix(earlier.items)?,
        })
    }

    /// An item that cannot be shown is null.
    pub fn jsons(mut self) -> impl Iterator<Item = Json> {
        let null = || Json::parse("null").expect("it is JSON");
        std::iter::from_fn(move || {
            Some(to_json(skip_msgpack_value(&mut self.items)?).unwrap_or_else(null))
        })
    }
}

fn to_json(mut bytes: &[u8]) -> Option<Json> {
    let mut text = String::new();
    write_json(
        &read_value_ref_with_max_depth(&mut bytes, MOST_DECODED_LEVELS).ok()?,
        0,
        &mut text,
    )?;
    Json::parse(&text).ok()
}

fn write_json(value: &ValueRef<'_>, depth: usize, out: &mut String) -> Option<()> {
    let depth = Some(depth + 1).filter(|depth| *depth <= limits::JSON_DEPTH)?;
    match value {
        ValueRef::Nil => out.push_str("null"),
        ValueRef::Boolean(value) => write!(out, "{value}").ok()?,
        ValueRef::Integer(value) => write!(out, "{value}").ok()?,
        ValueRef::F32(value) => out.push_str(Json::from(f64::from(*value)).as_str()),
        ValueRef::F64(value) => out.push_str(Json::from(*value).as_str()),
        ValueRef::String(text) => {
            out.push_str(Json::from(&*String::from_utf8_lossy(text.as_bytes())).as_str())
        }
        ValueRef::Binary(bytes) => write!(out, r#""({} bytes)""#, bytes.len()).ok()?,
        ValueRef::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write_json(item, depth, out)?;
            }
            out.push(']');
        }
        ValueRef::Map(members) => {
            out.push('{');
            for (index, (key, value)) in members.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                match key {
                    ValueRef::String(_) => write_json(key, depth, out)?,
                    _ => out.push_str(Json::from(key.to_string()).as_str()),
                }
                out.push(':');
                write_json(value, depth, out)?;
            }
            out.push('}');
        }
        &ValueRef::Ext(kind, mut bytes) => {
            match read_value_ref_with_max_depth(&mut bytes, MOST_DECODED_LEVELS).ok()? {
                ValueRef::Array(object) if OBJECT_TYPES.contains(&kind) => {
                    write_json(object.get(2)?, depth, out)?
                }
                inner => write_json(&inner, depth, out)?,
            }
        }
    }
    Some(())
}
