//! The JSON of several writes in one HTTP request, and of their replies.

use std::io::Write;

use bytes::Bytes;
use sessiondb::transport::Reply;

use super::{Attempt, Call, Failure};
use crate::wire::Outcome;

/// About how much a batch adds to each call's own JSON.
const CALL_OVERHEAD_BYTES: usize = 128;

/// Writes an array of [`BatchCall`](crate::wire::BatchCall)s. It is put together by hand because the
/// calls' bodies are JSON already, and serde would parse them again before it included them.
pub(super) fn encode(calls: &[Call]) -> Bytes {
    let size_bytes = calls.iter().map(|call| call.body.len() + CALL_OVERHEAD_BYTES).sum();
    let mut json = Vec::with_capacity(size_bytes);
    json.push(b'[');
    for (index, call) in calls.iter().enumerate() {
        if index > 0 {
            json.push(b',');
        }
        let stamp = call.stamp();
        let op = call.request.name();
        let id = stamp.request_id.unwrap_or_default();
        let age = stamp.first_sent_ago.map_or("null".into(), |age| age.as_millis().to_string());
        write!(json, r#"{{"op":"{op}","idempotency_key":"{id:032x}","retry_age_ms":{age},"body":"#)
            .expect("writing to a Vec cannot fail");
        json.extend_from_slice(&call.body);
        json.push(b'}');
    }
    json.push(b']');
    json.into()
}

/// Reads how the attempt at each of `calls` ended.
pub(super) fn decode(json: &[u8], calls: &[Call]) -> Vec<Attempt> {
    let outcomes: Vec<Outcome<'_>> = match serde_json::from_slice(json) {
        Ok(outcomes) => outcomes,
        Err(error) => return vec![Err(Failure::undecodable(error)); calls.len()],
    };
    if outcomes.len() != calls.len() {
        return vec![Err(Failure::undecodable("it does not answer each call")); calls.len()];
    }
    outcomes.into_iter().zip(calls).map(|(outcome, call)| decode_one(outcome, call)).collect()
}

fn decode_one(outcome: Outcome<'_>, call: &Call) -> Attempt {
    match outcome {
        Outcome::Result(json) => {
            Reply::from_json(call.request.name(), json.get()).map_err(Failure::undecodable)
        }
        Outcome::Error(body) => Err(Failure::from(body.detail)),
    }
}
