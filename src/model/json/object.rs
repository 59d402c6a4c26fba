//! Looks one level into JSON text, leaving the values as text.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, de};
use serde_json::value::RawValue;

use super::text::is_non_finite;
use crate::Result;

/// An object's keys and values, in order.
pub(crate) type Members<'a> = Vec<(Cow<'a, str>, &'a RawValue)>;

/// Checks that `text` is a JSON object, and splits it.
pub(crate) fn members(text: &str) -> Result<Members<'_>> {
    serde_json::from_str(text).map(|Object(members)| members).map_err(super::invalid)
}

/// Whether two compact texts mean the same.
pub(crate) fn same_value(a: &str, b: &str) -> bool {
    a == b || differently_spelled(a, b).unwrap_or(false)
}

fn differently_spelled(a: &str, b: &str) -> Result<bool> {
    use super::deserialize;
    Ok(match (a.as_bytes().first(), b.as_bytes().first()) {
        (Some(b'{'), Some(b'{')) => {
            let (mut a, mut b) = (members(a)?, members(b)?);
            a.sort_by(|x, y| x.0.cmp(&y.0));
            b.sort_by(|x, y| x.0.cmp(&y.0));
            a.len() == b.len()
                && a.iter().zip(&b).all(|(a, b)| a.0 == b.0 && same_value(a.1.get(), b.1.get()))
        }
        (Some(b'['), Some(b'[')) => {
            let (a, b): (Vec<&RawValue>, Vec<&RawValue>) = (deserialize(a)?, deserialize(b)?);
            a.len() == b.len() && a.iter().zip(&b).all(|(a, b)| same_value(a.get(), b.get()))
        }
        (Some(b'"'), Some(b'"')) => {
            !is_non_finite(a)
                && !is_non_finite(b)
                && deserialize::<String>(a)? == deserialize::<String>(b)?
        }
        // Integers are equal only as text: a float cannot tell big ones apart.
        _ => {
            [a, b].iter().all(|number| number.contains(['.', 'e', 'E']))
                && deserialize::<f64>(a)?.to_bits() == deserialize::<f64>(b)?.to_bits()
        }
    })
}

struct Object<'a>(Members<'a>);

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::with_capacity(12)))
    }
}

impl<'de> de::Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Key(key), value)) = map.next_entry()? {
            self.0.push((key, value));
        }
        Ok(self)
    }
}
