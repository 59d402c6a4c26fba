//! Follows a session as server-sent events.

use std::convert::Infallible;

use axum::response::{
    IntoResponse, Response,
    sse::{self, KeepAlive, Sse},
};
use futures_util::{StreamExt, stream};
use hyper::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;
use sessiondb::{Error, Follow, Result, SessionKey, Store, Update, Version};
use tokio_util::sync::CancellationToken;

use crate::wire;

/// The query string of `/v1/follow`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowQuery {
    pub app: String,
    user: String,
    id: String,
    /// The last position that the caller has seen.
    #[serde(default)]
    after: u64,
    /// The first part of the version at which it saw that position.
    incarnation: Option<u64>,
}

/// A response that has a message for each update of the session, until `stop` is cancelled.
pub(super) async fn stream_updates(
    store: &Store,
    query: FollowQuery,
    headers: &HeaderMap,
    stop: CancellationToken,
) -> Result<Response> {
    let key = SessionKey::new(&query.app, &query.user, &query.id);
    if store.get(&key).last(0).await?.is_none() {
        return Err(Error::NotFound(key.to_string()));
    }
    let follow = match last_seen_version(headers) {
        Some(seen) => store.follow(&key, seen.revision).of_incarnation(Some(seen.incarnation)),
        None => store.follow(&key, query.after).of_incarnation(query.incarnation),
    };
    let messages = stream::unfold(Some(follow), next_message)
        .take_until(stop.cancelled_owned())
        .map(Ok::<_, Infallible>);
    Ok(Sse::new(messages).keep_alive(KeepAlive::default()).into_response())
}

/// A browser that reconnects repeats its first query, and sends the id of the last message that it got.
fn last_seen_version(headers: &HeaderMap) -> Option<Version> {
    headers.get("last-event-id")?.to_str().ok()?.parse().ok()
}

/// The next message, and what to go on following. After an error there is nothing to follow, which
/// ends the stream.
async fn next_message(follow: Option<Follow>) -> Option<(sse::Event, Option<Follow>)> {
    let mut follow = follow?;
    match follow.next().await {
        Ok(Some(update)) => {
            let message = message_for(update, follow.incarnation().unwrap_or_default())?;
            Some((message, Some(follow)))
        }
        Ok(None) => None,
        Err(error) => Some((message("error", &wire::error_json(&error)), None)),
    }
}

fn message_for(update: Update, incarnation: u64) -> Option<sse::Event> {
    let message_at = |position: u64, kind: &str, data: &str| {
        let id = Version { incarnation, revision: position }.to_string();
        sse::Event::default().event(kind).id(id).data(data)
    };
    Some(match update {
        Update::Event(event) => {
            message_at(event.position(), "event", &serde_json::to_string(&event).ok()?)
        }
        Update::Rewound(position) => message_at(position, "rewound", &position.to_string()),
        _ => message("deleted", "null"),
    })
}

/// A message with no id.
fn message(kind: &str, data: &str) -> sse::Event {
    sse::Event::default().event(kind).data(data)
}
