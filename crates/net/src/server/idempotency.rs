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
use sessiondb::{Error, Result, SessionKey, limits, transport::Request};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    auth::{CallerKind, Token},
    json_digest::json_digest,
};
use crate::wire;

/// How many hexadecimal digits our own clients write a request id with.
const REQUEST_ID_DIGITS: usize = 32;
/// The most keys that a server remembers. They take about 8 MiB.
const REMEMBERED_KEYS: usize = 1 << 16;

/// A write that came with an idempotency key.
pub(super) struct KeyedWrite {
    pub request_id: u128,
    /// The digest of the app and the key, by which reuse of the key is noticed. `None` for our own
    /// clients, which never reuse a key.
    key_digest: Option<u128>,
}

impl KeyedWrite {
    /// `json` is the text that `request` was read from.
    ///
    /// If `request` creates a session and gives no id, this sets one that depends on the key, so
    /// that every attempt creates the same session.
    pub fn new(request: &mut Request, json: &str, key: &str, caller: CallerKind) -> Result<Self> {
        if let Request::Create(create) = request
            && lacks_id(json)
        {
            create.key = session_key_for(create.key.app(), create.key.user(), key);
        }
        Ok(match parse_request_id(key) {
            // A guest's request id stays as it is, since the guest may be the holder at its next attempt.
            Some(request_id) if caller == CallerKind::Guest => {
                Self { request_id, key_digest: None }
            }
            // Every release must compute this id alike, so that a retry can span an upgrade.
            Some(sent_id) if wire::has_same_bytes_prefix(sent_id) => {
                Self { request_id: digest(&[request.name(), json, key]), key_digest: None }
            }
            // Another client may spell the same JSON differently when it retries.
            _ => Self {
                request_id: digest(&[request.name(), &format!("{:x}", json_digest(json)?), key]),
                key_digest: Some(digest(&[request.access().app.unwrap_or_default(), key])),
            },
        })
    }

    /// For a call in binary form. `request` was read from `bytes`, and came with `sent_id`.
    pub fn of_binary(
        request: &mut Request,
        bytes: &[u8],
        sent_id: u128,
        caller: CallerKind,
    ) -> Result<Self> {
        if caller == CallerKind::Guest {
            return Ok(Self { request_id: sent_id, key_digest: None });
        }
        if wire::has_same_bytes_prefix(sent_id) {
            let both = [xxh3_128(bytes), sent_id].map(u128::to_le_bytes);
            return Ok(Self { request_id: xxh3_128(both.as_flattened()), key_digest: None });
        }
        // The program has chosen this id, and may have sent it before with JSON.
        let mut json = Vec::new();
        request.write_json(&mut json);
        Self::new(request, &String::from_utf8_lossy(&json), &format!("{sent_id:032x}"), caller)
    }
}

fn parse_request_id(key: &str) -> Option<u128> {
    u128::from_str_radix(key, 16).ok().filter(|_| key.len() == REQUEST_ID_DIGITS)
}

fn session_key_for(app: &str, user: &str, idempotency_key: &str) -> SessionKey {
    let bytes = digest(&[app, user, idempotency_key]).to_le_bytes();
    let id = uuid::Builder::from_random_bytes(bytes).into_uuid();
    SessionKey::new(app, user, &id.to_string())
}

/// Whether the JSON of a create leaves the session's id out. The parsed request cannot show that,
/// because parsing gives it a random id.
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
    // UTF-8 never has the byte 0xff, so different parts never join to the same bytes.
    let parts: Vec<_> = parts.iter().map(|part| part.as_bytes()).collect();
    xxh3_128(&parts.join(&0xff))
}

/// The keys that this server has seen lately. Each token and app has keys of its own.
#[derive(Default)]
pub(super) struct RecentKeys(Mutex<KeyTable>);

impl RecentKeys {
    /// Remembers a write's key, or fails if the key was used for another request.
    pub fn remember(&self, token: &Token, write: &KeyedWrite) -> Result<()> {
        let Some(key_digest) = write.key_digest else { return Ok(()) };
        let key = key_digest ^ digest(&[&token.secret]);
        let mut table = self.0.lock().expect("no thread panics with the lock");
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
struct KeyTable {
    request_ids: HashMap<u128, u128>,
    oldest_first: VecDeque<FirstUse>,
}

struct FirstUse {
    key: u128,
    time: Instant,
}

impl KeyTable {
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
        let (mut table, now) = (KeyTable::default(), Instant::now());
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
