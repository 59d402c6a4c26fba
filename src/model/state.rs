//! State: JSON values under string keys, whose prefix picks their scope.

use std::{fmt, sync::Arc};

use indexmap::IndexMap;

use super::{
    Json, Result,
    codec::{BorrowDecode, Encode},
    json,
};

/// Who shares a state key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// `app:` keys, shared by every session of the app.
    App,
    /// `user:` keys, shared by one user's sessions in the app.
    User,
    /// Keys with no known prefix.
    Session,
    /// `temp:` keys, which are never stored.
    Temp,
}

impl Scope {
    /// The scope that a key's prefix picks.
    pub fn of(key: &str) -> Self {
        let mut prefixed = [Self::App, Self::User, Self::Temp].into_iter();
        prefixed.find(|scope| key.starts_with(scope.prefix())).unwrap_or(Self::Session)
    }

    /// The prefix of this scope's keys.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::App => "app:",
            Self::User => "user:",
            Self::Session => "",
            Self::Temp => "temp:",
        }
    }

    /// Whether the scope outlives any one session.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::App | Self::User)
    }
}

/// Sets a key to JSON text, or removes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, BorrowDecode)]
pub(crate) struct Change<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
}

impl Change<'_> {
    pub fn scope(&self) -> Scope {
        Scope::of(self.key)
    }

    /// What it takes in memory, which is more than on the disk.
    pub fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.key.len() + self.value.map_or(0, str::len)
    }
}

/// What the map and the allocator take for each key.
const KEY_MEMORY_BYTES: usize = 80;

type Values = IndexMap<Arc<str>, Json, foldhash::fast::RandomState>;

/// JSON values under string keys, in the order in which the keys were first set.
///
/// Keys keep their scope's prefix. A clone shares its memory until one side changes.
#[derive(Clone, Default)]
pub struct State(Option<Arc<Values>>);

impl State {
    /// An empty state.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a JSON object, as [`Json::parse`] reads a value.
    pub fn parse(text: &str) -> Result<Self> {
        let text = json::quote_non_finite(text);
        let members = json::members(&text)?;
        members.iter().map(|(key, value)| Ok((key, Json::from_raw(value)?))).collect()
    }

    /// This state with one more key set.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    /// Sets a key, replacing its whole value.
    pub fn set(&mut self, key: &str, value: impl Into<Json>) {
        let values = Arc::make_mut(self.0.get_or_insert_default());
        match values.get_mut(key) {
            Some(slot) => *slot = value.into(),
            None => drop(values.insert(key.into(), value.into())),
        }
    }

    /// Removes a key, and returns its value.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        Arc::make_mut(self.0.as_mut()?).shift_remove(key)
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.as_ref()?.get(key)
    }

    /// The keys and values, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &Json)> + Clone {
        self.0.iter().flat_map(|values| values.iter()).map(|(key, value)| (&**key, value))
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |values| values.len())
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The keys of one scope.
    #[must_use]
    pub fn scope(&self, scope: Scope) -> Self {
        self.iter()
            .filter(|(key, _)| Scope::of(key) == scope)
            .map(|(k, v)| (k, v.clone()))
            .collect()
    }

    /// The state as one JSON object.
    pub fn to_json(&self) -> Json {
        let mut out = Vec::new();
        write_object(self.changes(), &mut out);
        Json::trusted(&String::from_utf8_lossy(&out))
    }

    /// This state with every key of `other` set.
    #[must_use]
    pub fn merged(mut self, other: &Self) -> Self {
        match (&mut self.0, &other.0) {
            (None, _) => return other.clone(),
            (Some(values), Some(others)) => {
                Arc::make_mut(values).extend(others.iter().map(|(k, v)| (k.clone(), v.clone())));
            }
            (Some(_), None) => {}
        }
        self
    }

    pub(crate) fn apply<'a>(&mut self, changes: impl IntoIterator<Item = Change<'a>>) {
        let mut removals = Vec::new();
        for Change { key, value } in changes {
            let Some(value) = value else {
                removals.push(key);
                continue;
            };
            self.remove_all(&mut removals);
            self.set(key, Json::trusted(value));
        }
        self.remove_all(&mut removals);
    }

    /// Each removal shifts the later keys, so many are made in one pass.
    fn remove_all(&mut self, keys: &mut Vec<&str>) {
        match &mut self.0 {
            Some(values) if keys.len() > 4 => {
                let keys: hashbrown::HashSet<_> = keys.drain(..).collect();
                Arc::make_mut(values).retain(|key, _| !keys.contains(&**key));
            }
            _ => keys.drain(..).for_each(|key| drop(self.remove(key))),
        }
    }

    /// About how large it is as JSON, or as a copy.
    pub(crate) fn size_bytes(&self) -> usize {
        self.changes().map(|change| change.size_bytes()).sum()
    }

    /// About how much memory it holds.
    pub(crate) fn memory_bytes(&self) -> usize {
        self.size_bytes() + self.len() * KEY_MEMORY_BYTES
    }

    /// About how much more memory it will hold after a change.
    pub(crate) fn growth_bytes(&self, change: &Change<'_>) -> usize {
        match (self.get(change.key), change.value) {
            (_, None) => 0,
            (Some(old), Some(new)) => new.len().saturating_sub(old.as_str().len()),
            (None, Some(_)) => change.size_bytes() + KEY_MEMORY_BYTES,
        }
    }

    /// A number that its clones share, and that no other state has while one of them is unchanged.
    pub(crate) fn identity(&self) -> usize {
        self.0.as_ref().map_or(0, |values| Arc::as_ptr(values).addr())
    }

    pub(crate) fn try_collect<'a>(
        pairs: impl ExactSizeIterator<Item = Result<(&'a str, Json)>>,
    ) -> Result<Self> {
        if pairs.len() == 0 {
            return Ok(Self::new());
        }
        let mut values = Values::with_capacity_and_hasher(pairs.len(), Default::default());
        for pair in pairs {
            let (key, value) = pair?;
            values.insert(key.into(), value);
        }
        Ok(Self(Some(Arc::new(values))))
    }

    /// The changes that build this state from nothing.
    pub(crate) fn changes(&self) -> impl Iterator<Item = Change<'_>> + Clone {
        self.iter().map(|(key, value)| Change { key, value: Some(value.as_str()) })
    }

    /// The changes that turn this state into `target`, key order included.
    pub(crate) fn changes_to<'a>(&'a self, target: &'a Self) -> Vec<Change<'a>> {
        let mut wanted = target.changes().peekable();
        let (mut removals, mut updates) = (Vec::new(), Vec::new());
        for own in self.changes() {
            match wanted.next_if(|wanted| wanted.key == own.key) {
                Some(wanted) if wanted == own => {}
                Some(wanted) => updates.push(wanted),
                None => removals.push(Change { key: own.key, value: None }),
            }
        }
        removals.into_iter().chain(updates).chain(wanted).collect()
    }
}

/// Appends the JSON object that has the values which `changes` set.
pub(crate) fn write_object<'a>(changes: impl Iterator<Item = Change<'a>>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (index, (key, value)) in changes.filter_map(|c| Some((c.key, c.value?))).enumerate() {
        if index > 0 {
            out.push(b',');
        }
        json::write_value(key, out);
        out.push(b':');
        out.extend_from_slice(value.as_bytes());
    }
    out.push(b'}');
}

impl<K: AsRef<str>, V: Into<Json>> FromIterator<(K, V)> for State {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::new(), |state, (key, value)| state.with(key.as_ref(), value))
    }
}

/// Equal states have the same keys, in any order, with the same text.
impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|(key, value)| other.get(key) == Some(value))
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
