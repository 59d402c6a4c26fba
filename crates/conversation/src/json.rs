//! Looks into JSON of any shape. Whatever is missing or of another type reads as nothing.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;
use sessiondb::Json;

/// A value, which may be missing. Null counts as missing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Node<'a>(Option<&'a RawValue>);

/// The members of an object. Few are looked up, so a list is faster than a map.
#[derive(Default)]
pub(crate) struct Fields<'a>(Vec<(Name<'a>, &'a RawValue)>);

/// It is copied only if it has escapes.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Deserialize<'a> for Fields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for Fields<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut members: M) -> Result<Self, M::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

impl<'a> Node<'a> {
    pub fn parse(json: &'a [u8]) -> Self {
        Self(serde_json::from_slice(json).ok().flatten())
    }

    fn of(raw: &'a RawValue) -> Self {
        Self(Some(raw).filter(|raw| raw.get() != "null"))
    }

    fn to<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }

    pub fn exists(self) -> bool {
        self.0.is_some()
    }

    pub fn fields(self) -> Fields<'a> {
        self.to().unwrap_or_default()
    }

    pub fn items(self) -> Vec<Self> {
        self.to::<Vec<&RawValue>>().into_iter().flatten().map(Self::of).collect()
    }

    pub fn text(self) -> Option<String> {
        // Half of a surrogate pair is no Rust string. Such text is shown with its escapes.
        self.to().or_else(|| Some(self.0?.get().strip_prefix('"')?.strip_suffix('"')?.into()))
    }

    pub fn number(self) -> Option<u64> {
        self.to()
    }

    pub fn is_true(self) -> bool {
        self.to() == Some(true)
    }

    pub fn json(self) -> Json {
        let text = self.0.map_or("null", RawValue::get);
        Json::parse(text).unwrap_or_else(|_| text.into())
    }

    /// As [`Node::json`], for a value that may be JSON inside a string, as the arguments of a tool often are.
    pub fn inner_json(self) -> Json {
        let inner = self.text().filter(|text| text.starts_with(['{', '[']));
        inner.and_then(|text| Json::parse(&text).ok()).unwrap_or_else(|| self.json())
    }
}

impl<'a> Fields<'a> {
    pub fn parse(json: &'a [u8]) -> Self {
        serde_json::from_slice(json).unwrap_or_default()
    }

    pub fn get(&self, name: &str) -> Node<'a> {
        let member = self.0.iter().rfind(|(own, _)| own.0 == name);
        member.map(|(_, value)| Node::of(value)).unwrap_or_default()
    }

    /// The first of these members that exists.
    pub fn any(&self, names: &[&str]) -> Node<'a> {
        names.iter().map(|name| self.get(name)).find(|node| node.exists()).unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).text().filter(|text| !text.is_empty())
    }

    /// The names of the members, in the order of the alphabet.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.0.iter().map(|(name, _)| &*name.0).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// How many bytes some base64 stands for.
pub(crate) fn base64_bytes(encoded: &str) -> u64 {
    encoded.trim_end_matches('=').len() as u64 * 3 / 4
}
