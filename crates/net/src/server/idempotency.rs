//! Turns an `Idempotency-Key` into a request id, and notices a key that is used for two requests.
//!
//! The id is a digest of the key and the request, which names its app. So the store applies a retry
//! once whichever server gets it, and another request never gets the first one's answer.

use std::{
    collections::{HashMap, VecDeque},
    sync::Mutex,
    time::Instant,
};

use serde::Deserialize;
use sessiondb::{Error, Result, SessionKey, limits, transport::{Effect, Request}};

use super::{Token, json_digest::json_digest};
use crate::client::SAME_BYTES_PREFIX;

/// The most keys that a server remembers. They take about 8 MiB.
const REMEMBERED_KEYS: usize = 1 << 16;

/// The write that a key stands for.
pub(super) struct KeyedWrite {
    pub request_id: u128,
    /// The digest of the app and the key. Our own clients never reuse a key, and theirs have none.
    key_digest: Option<u128>,
}

impl KeyedWrite {
    /// `text` is the JSON that `request` was read from. A create with no id gets one that depends on
    /// the key, so that each attempt creates the same session. Only a write has a request id.
    pub fn of(
        request: &mut Request,
        text: &str,
        key: &str,
        is_owner: bool,
    ) -> Result<Option<Self>> {
        if request.access().effect != Effect::Write {
            return Ok(None);
        }
        if let Request::Create(create) = request
            && lacks_id(text)
        {
            let (app, user) = (create.key.app(), create.key.user());
            let bytes = digest(&[app, user, key]).to_le_bytes();
            let id = uuid::Builder::from_random_bytes(bytes).into_uuid();
            create.key = SessionKey::new(app, user, &id.to_string());
        }
        let number = u128::from_str_radix(key, 16).ok().filter(|_| key.len() == 32);
        Ok(Some(match number {
            // A guest's request id stays as it is, since the guest may be the holder at its next attempt.
            Some(request_id) if is_owner => Self { request_id, key_digest: None },
            // Every release must compute this id alike, so that a retry can span an upgrade.
            Some(number) if (number >> 96) as u32 == SAME_BYTES_PREFIX => {
                Self { request_id: digest(&[request.name(), text, key]), key_digest: None }
            }
            _ => Self {
                request_id: digest(&[request.name(), &format!("{:x}", json_digest(text)?), key]),
                key_digest: Some(digest(&[request.access().app.unwrap_or_default(), key])),
            },
        }))
    }
}

fn lacks_id(create: &str) -> bool {
    #[derive(Deserialize)]
    struct Key {
        id: Option<String>,
    }
    #[derive(Deserialize)]
    struct Create {
        key: Key,
    }
    serde_json::from_str::<Create>(create).is_ok_and(|create| create.key.id.is_none())
}

fn digest(parts: &[&str]) -> u128 {
    // No text has this byte.
    let parts: Vec<_> = parts.iter().map(|part| part.as_bytes()).collect();
    xxhash_rust::xxh3::xxh3_128(&parts.join(&0xff))
}

/// The keys that this server has seen lately. Each token and app has keys of its own.
#[derive(Default)]
pub(super) struct RecentKeys(Mutex<Table>);

impl RecentKeys {
    /// Remembers a write's key, or refuses it if it stands for another request.
    pub fn claim(&self, token: &Token, write: &KeyedWrite) -> Result<()> {
        let Some(key_digest) = write.key_digest else { return Ok(()) };
        let key = key_digest ^ digest(&[&token.secret]);
        let mut table = self.0.lock().expect("no holder panics");
        if table.first_request_id(key, write.request_id, Instant::now()) != write.request_id {
            return Err(Error::InvalidInput(
                "this Idempotency-Key was used for another request; give each write a new key"
                    .into(),
            ));
        }
        Ok(())
    }
}

#[derive(Default)]
struct Table {
    request_ids: HashMap<u128, u128>,
    oldest_first: VecDeque<FirstUse>,
}

struct FirstUse {
    key: u128,
    time: Instant,
}

impl Table {
    /// The request id that `key` was first used with, which is this one if the key is new.
    fn first_request_id(&mut self, key: u128, request_id: u128, now: Instant) -> u128 {
        while self.oldest_first.front().is_some_and(|used| now - used.time > limits::RETRY_WINDOW) {
            self.forget_oldest();
        }
        if let Some(first) = self.request_ids.get(&key) {
            return *first;
        }
        if self.oldest_first.len() == REMEMBERED_KEYS {
            self.forget_oldest();
        }
        self.oldest_first.push_back(FirstUse { key, time: now });
        self.request_ids.insert(key, request_id);
        request_id
    }

    fn forget_oldest(&mut self) {
        if let Some(oldest) = self.oldest_first.pop_front() {
            self.request_ids.remove(&oldest.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_forgotten_by_number_and_by_age() {
        let (mut table, now) = (Table::default(), Instant::now());
        for key in 0..=REMEMBERED_KEYS as u128 {
            table.first_request_id(key, 1, now);
        }
        assert_eq!(table.request_ids.len(), REMEMBERED_KEYS);
        assert_eq!(table.first_request_id(1, 2, now + limits::RETRY_WINDOW), 1);
        assert_eq!(table.first_request_id(0, 2, now + limits::RETRY_WINDOW), 2);
        assert_eq!(table.first_request_id(5, 2, now + limits::RETRY_WINDOW * 2), 2);
        assert_eq!(table.request_ids.len(), 2);
    }
}
