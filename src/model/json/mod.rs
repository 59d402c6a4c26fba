//! JSON values, kept as text so that key order, big integers and exact floats survive.

mod convert;
mod object;
mod text;

use std::{borrow::Cow, fmt, sync::Arc};

#[cfg(feature = "transport")]
pub(crate) use convert::read_fields;
pub(crate) use convert::{deserialize, into_text, invalid, write_value};
pub(crate) use object::{Members, members, same_value};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub(crate) use text::{compact, quote_non_finite, unquote_non_finite};

use crate::Result;

/// One JSON value, as valid text with no white space between tokens. Cheap to clone.
///
/// JSON has no NaN or infinities. They are kept as the strings `"NaN"`, `"Infinity"` and
/// `"-Infinity"` with the capital written as an escape (`"\u004eaN"`), a spelling that no encoder
/// gives to an ordinary string.
#[derive(Clone, PartialEq, Eq)]
pub struct Json(Arc<str>);

impl Json {
    /// Serializes a value.
    pub fn new(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        Self::from_raw(&serde_json::value::to_raw_value(value).map_err(invalid)?)
    }

    /// Checks JSON text. The bare `NaN` and `Infinity` that Python writes are accepted.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_raw(serde_json::from_str(&quote_non_finite(text)).map_err(invalid)?)
    }

    /// The value's text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The value's text as Python reads it, with bare `NaN`, `Infinity` and `-Infinity`.
    pub fn to_python_text(&self) -> Cow<'_, str> {
        unquote_non_finite(&self.0)
    }

    /// Deserializes the value.
    pub fn to<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        deserialize(&self.0)
    }

    /// Whether both mean the same, whatever their key order, escapes or spelling of floats.
    pub fn same_value(&self, other: &Self) -> bool {
        same_value(&self.0, &other.0)
    }

    pub(crate) fn from_raw(raw: &RawValue) -> Result<Self> {
        Ok(Self(compact(raw.get(), 0)?.text.into()))
    }

    /// Fails unless text that arrived in a message is a value as [`Json::parse`] leaves it.
    #[cfg(feature = "transport")]
    pub(crate) fn check_stored(text: &str) -> Result<()> {
        serde_json::from_str::<&RawValue>(text).map_err(invalid)?;
        match compact(text, 0)?.text {
            Cow::Borrowed(_) => Ok(()),
            Cow::Owned(_) => Err(crate::Error::invalid("stored JSON has no white space")),
        }
    }

    /// Wraps text that was checked before it was stored.
    pub(crate) fn trusted(text: &str) -> Self {
        Self(text.into())
    }
}

macro_rules! from_scalar {
    ($($scalar:ty),*) => {$(
        impl From<$scalar> for Json {
            fn from(value: $scalar) -> Self {
                Self::new(&value).expect("scalars always serialize")
            }
        }
    )*};
}

from_scalar!(&str, String, bool, i32, i64, u32, u64, usize);

impl From<f64> for Json {
    fn from(value: f64) -> Self {
        match text::non_finite_spelling(value) {
            Some(spelling) => Self::trusted(spelling),
            None => Self::new(&value).expect("scalars always serialize"),
        }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
