//! Follows the change feed as server-sent events.

use std::convert::Infallible;

use axum::response::{
    IntoResponse, Response,
    sse::{self, KeepAlive, Sse},
};
use futures_util::{StreamExt, stream};
use hyper::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;
use sessiondb::{Feed, FeedChange, FeedCursor, Result, Store, op};
use tokio_util::sync::CancellationToken;

use crate::wire;

/// The query string of a GET of `/v1/changes`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ChangesQuery {
    /// Only this app's changes.
    pub app: Option<String>,
    /// Where to go on. The default is the consumer's place, or else the beginning.
    pub after: Option<FeedCursor>,
    /// The named consumer whose place that is. Only `save_cursor` moves it.
    pub consumer: Option<String>,
}

/// A response that has a message for each change, until `stop` is cancelled.
pub(super) async fn stream_changes(
    store: &Store,
    ChangesQuery { app, after, consumer }: ChangesQuery,
    headers: &HeaderMap,
    stop: CancellationToken,
) -> Result<Response> {
    // A browser that reconnects repeats its first query, and sends the id of the last message that it got.
    let last_id =
        headers.get("last-event-id").map(|id| String::from_utf8_lossy(id.as_bytes()).parse());
    let mut first = op::Changes::default();
    (first.app, first.after, first.consumer) =
        (app.clone(), last_id.transpose()?.or(after), consumer);
    first.limit = Some(1);
    // The first page is read before the response begins, so that a bad cursor gets an HTTP status.
    let first = store.call(first).await?;
    let feed = store.changes().app(app.as_deref()).after(first.cursor).follow();
    let messages = stream::iter(first.changes.iter().map(message_for).collect::<Vec<_>>())
        .chain(stream::unfold(Some(feed), next_message))
        .take_until(stop.cancelled_owned())
        .map(Ok::<_, Infallible>);
    Ok(Sse::new(messages).keep_alive(KeepAlive::default()).into_response())
}

/// The next message, and the feed to go on with. After an error there is none, which ends the stream.
async fn next_message(feed: Option<Feed>) -> Option<(sse::Event, Option<Feed>)> {
    let mut feed = feed?;
    Some(match feed.next_change().await.transpose()? {
        Ok(change) => (message_for(&change), Some(feed)),
        Err(error) => (sse::Event::default().event("error").data(wire::error_json(&error)), None),
    })
}

fn message_for(change: &FeedChange) -> sse::Event {
    let mut json = Vec::new();
    change.write_json(&mut json);
    sse::Event::default().id(change.cursor.to_string()).data(String::from_utf8_lossy(&json))
}
