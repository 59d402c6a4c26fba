//! One attachment of 5 MB, which a user sends in many sessions.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sessiondb::{SessionKey, Store, adk};

use crate::{
    Bench,
    steps::{Job, Step, compare, with_commas},
    usage::millis_since,
};

const ATTACHMENT_BYTES: usize = 5_000_000;

pub fn run(bench: &Bench, count: usize) -> Result<()> {
    let table = format!("One 5 MB attachment in {} sessions", with_commas(count));
    compare(bench, &table, count, Step::FillAttachments, Step::ReadAttachments)
}

fn key(index: usize) -> SessionKey {
    SessionKey::new("bench", "user", &index.to_string())
}

/// Random bytes, which do not compress, as those of a photo do not.
fn attachment_base64() -> String {
    let mut bytes = vec![0; ATTACHMENT_BYTES];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    BASE64_STANDARD.encode(bytes)
}

pub fn fill(job: &Job) -> Result<()> {
    let data = attachment_base64();
    job.fill(|store| {
        for index in 0..job.size {
            // The text differs in length, so the attachment is at another offset in each event.
            let parts = json!([
                {"text": format!("What is in this photo?{}", "?".repeat(index))},
                {"inline_data": {"mime_type": "image/jpeg", "data": data}},
            ]);
            let event = json!({"author": "user", "content": {"role": "user", "parts": parts}});
            let event = adk::parse_event(&event.to_string())?;
            store.append(&key(index), event).create_if_missing().wait()?;
        }
        Ok(())
    })?;
    Ok(())
}

pub fn read(job: &Job) -> Result<()> {
    let (store, data) = (Store::open(&job.dir)?, attachment_base64());
    let key = key(fastrand::Rng::with_seed(job.round as u64).usize(..job.size));
    let start = Instant::now();
    let session = store.get(&key).wait()?.context("the session is missing")?;
    let json = adk::event_json(&session.events[0], adk::Case::Snake);
    job.sample("first get of one session as JSON, ms", millis_since(start));
    let event: Value = serde_json::from_str(&json)?;
    ensure!(event["content"]["parts"][1]["inline_data"]["data"] == data, "the attachment differs");
    Ok(())
}
