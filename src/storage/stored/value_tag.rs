//! Tags: the hashes by which sessions are listed under the values of their indexed keys.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::value::RawValue;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    Json, State,
    model::{
        codec::{Decode, Encode},
        json,
    },
};

/// A list that is longer than this is not looked into, so that no write costs much more for an index.
const LONGEST_LIST_BYTES: usize = 2048;
const MOST_LIST_ITEMS: usize = 64;
/// Only so much of a value is hashed, for the same reason.
const HASHED_BYTES: usize = 256;

/// The state keys that each app has asked to have indexed, in order.
pub(crate) type IndexedKeys = Arc<BTreeMap<String, Vec<String>>>;

/// Stands for a key together with its value, or with an item of its value. Two can collide, so whoever
/// finds a session by a tag has to look at its state too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct ValueTag(pub u64);

impl ValueTag {
    /// The tags of a state, in order.
    pub fn all_of(indexed_keys: &IndexedKeys, app: &str, state: &State) -> Vec<Self> {
        let mut tags = Vec::new();
        for key in indexed_keys.get(app).into_iter().flatten() {
            let Some(value) = state.get(key).map(Json::as_str) else { continue };
            if !value.starts_with('[') {
                tags.extend(Self::of(key, value));
                continue;
            }
            let items = (value.len() <= LONGEST_LIST_BYTES).then(|| items_of(value));
            match items.filter(|items| items.len() <= MOST_LIST_ITEMS) {
                Some(items) => {
                    tags.extend(items.iter().filter_map(|item| Self::of(key, item.get())))
                }
                None => tags.push(Self::of_long_list(key)),
            }
        }
        tags.sort_unstable();
        tags.dedup();
        tags
    }

    /// Every session whose `key` [matches](matches) `wanted` has one of these tags. `None` for a float, a
    /// list or an object, which have many spellings and no tags.
    pub fn to_find(key: &str, wanted: &Json) -> Option<[Self; 2]> {
        Some([Self::of(key, wanted.as_str())?, Self::of_long_list(key)])
    }

    fn of(key: &str, value: &str) -> Option<Self> {
        let text = match value.as_bytes().first()? {
            b'"' => json::deserialize(value).unwrap_or_else(|_| value.to_owned()),
            b't' | b'f' | b'n' => value.into(),
            _ if value.contains(['[', '{', '.', 'e', 'E']) => return None,
            _ => value.into(),
        };
        let start = &text.as_bytes()[..text.len().min(HASHED_BYTES)];
        Some(Self(xxh3_64_with_seed(start, Self::of_long_list(key).0)))
    }

    fn of_long_list(key: &str) -> Self {
        Self(xxh3_64(key.as_bytes()))
    }
}

/// Whether a value is `wanted`, or is a list that has it as an item.
pub(crate) fn matches(value: &Json, wanted: &Json) -> bool {
    let is_wanted = |item: &&RawValue| json::same_value(item.get(), wanted.as_str());
    value.same_value(wanted) || items_of(value.as_str()).iter().any(is_wanted)
}

/// Anything but a list has none.
fn items_of(value: &str) -> Vec<&RawValue> {
    if value.starts_with('[') { json::deserialize(value).unwrap_or_default() } else { Vec::new() }
}
