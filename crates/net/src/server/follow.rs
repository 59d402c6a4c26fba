//! Follows a session as server-sent events.

use std::convert::Infallible;

use axum::{
    extract::{self, Query, rejection::QueryRejection},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{StreamExt, stream};
use hyper::HeaderMap;
use serde::Deserialize;
use sessiondb::{Error, Follow, SessionKey, Update, Version, transport::{Access, Effect}};

use super::routes::{Refusal, Shared, bearer};
use crate::wire;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Subscription {
    app: String,
    user: String,
    id: String,
    #[serde(default)]
    after: u64,
    incarnation: Option<u64>,
}

pub(super) async fn serve(
    extract::State(state): Shared,
    headers: HeaderMap,
    query: Result<Query<Subscription>, QueryRejection>,
) -> Result<Response, Refusal> {
    let token = bearer(&state, &headers)?;
    let Subscription { app, user, id, after, incarnation } =
        query.map_err(|error| Error::InvalidInput(error.body_text()))?.0;
    token.allow(Access { app: Some(&app), effect: Effect::Read })?;
    let (store, key) = (&state.server.store, SessionKey::new(&app, &user, &id));
    store.get(&key).last(0).await?.ok_or_else(|| Error::NotFound(key.to_string()))?;
    // A browser that reconnects says what it saw last.
    let seen =
        headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse::<Version>().ok());
    let (after, incarnation) =
        seen.map_or((after, incarnation), |seen| (seen.revision, Some(seen.incarnation)));
    let updates = stream::unfold(Some(store.follow(&key, after).of_incarnation(incarnation)), next);
    let updates = updates.take_until(state.stop.clone().cancelled_owned()).map(Ok::<_, Infallible>);
    Ok(Sse::new(updates).keep_alive(KeepAlive::default()).into_response())
}

async fn next(follow: Option<Follow>) -> Option<(Event, Option<Follow>)> {
    let mut follow = follow?;
    let update = follow.next().await.transpose()?;
    let incarnation = follow.incarnation().unwrap_or_default();
    let named = |name: &str, revision: u64| {
        Event::default().event(name).id(Version { incarnation, revision }.to_string())
    };
    let event = match update {
        Ok(Update::Event(event)) => {
            named("event", event.position()).data(serde_json::to_string(&event).ok()?)
        }
        Ok(Update::Rewound(position)) => named("rewound", position).data(position.to_string()),
        Ok(_) => Event::default().event("deleted").data("null"),
        Err(error) => {
            let mut json = Vec::new();
            wire::write_error(&error, &mut json);
            return Some((
                Event::default().event("error").data(String::from_utf8_lossy(&json)),
                None,
            ));
        }
    };
    Some((event, Some(follow)))
}
