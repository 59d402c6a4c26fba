//! The server's paths, and what they all share: tokens, errors, metrics and the log.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    body::Body,
    extract::{self, Request},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use hyper::{HeaderMap, StatusCode, header};
use sessiondb::{Error, op, transport::{Access, Effect}};

use super::{State, Token, calls, follow, openapi};
use crate::wire;

pub(super) type Shared = extract::State<Arc<State>>;

/// An error, with the status that it is sent under.
pub(super) struct Refusal(pub StatusCode, pub Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(wire::status(&error), error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut body = Vec::new();
        wire::write_error(&self.1, &mut body);
        let hint = match self.0 {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.0, hint, json(body)).into_response()
    }
}

pub(super) fn json(body: impl Into<Body>) -> Response {
    (
        [(header::CONTENT_TYPE, "application/json"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")],
        body.into(),
    )
        .into_response()
}

pub(super) fn bearer<'a>(state: &'a State, headers: &HeaderMap) -> Result<&'a Token, Refusal> {
    let denied = || {
        let what = if headers.contains_key(header::AUTHORIZATION) {
            "does not know this"
        } else {
            "needs its"
        };
        Error::Denied(format!(
            "the server {what} bearer token (clients read it from SESSIONDB_TOKEN)"
        ))
    };
    state.token(headers).ok_or_else(|| Refusal(StatusCode::UNAUTHORIZED, denied()))
}

pub(super) fn router(state: Arc<State>) -> Router {
    let mut router = Router::new()
        .route("/healthz", get(async || json(r#"{"status":"alive"}"#)))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(async || json(openapi::document().to_string())))
        .route("/v1/follow", get(follow::serve));
    for &name in sessiondb::transport::Request::NAMES.iter().chain([&wire::BATCH]).filter(|name| **name != "close") {
        router = router.route(
            &format!("/v1/{name}"),
            post(move |state, request| operation(name, state, request)),
        );
    }
    let unknown =
        async || Refusal::from(Error::NotFound("this path (/openapi.json lists them)".into()));
    let wrong = || Error::InvalidInput("operations take POST, and the other paths GET".into());
    router
        .method_not_allowed_fallback(async move || Refusal(StatusCode::METHOD_NOT_ALLOWED, wrong()))
        .fallback(unknown)
        .with_state(state)
}

/// Answers a connection that is one too many.
pub(super) fn refusal() -> Router {
    let refusal =
        || Refusal::from(Error::Unavailable("the server has too many connections".into()));
    Router::new().fallback(async move || ([(header::CONNECTION, "close")], refusal()))
}

async fn operation(
    name: &'static str,
    extract::State(state): Shared,
    request: Request,
) -> Result<Response, Refusal> {
    let start = Instant::now();
    let result = calls::serve(name, &state, request).await;
    let outcome = result.as_ref().map_or_else(|refusal| refusal.1.kind(), |_| "ok");
    if let Some(metrics) = &state.metrics {
        metrics.record(name, outcome, start.elapsed());
    }
    // Other errors' messages can quote the request, so only their kind is logged.
    match &result {
        Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, error)) => {
            tracing::error!(operation = name, %error, "failed")
        }
        _ => tracing::debug!(
            operation = name,
            outcome,
            micros = start.elapsed().as_micros(),
            "served"
        ),
    }
    result.map(json)
}

async fn ready(extract::State(state): Shared) -> Result<Response, Refusal> {
    let is_ready = state.server.store.call(op::Ready::default()).await.is_ok();
    if !is_ready || state.stop.is_cancelled() {
        return Err(Error::Unavailable("the store takes no writes at present".into()).into());
    }
    Ok(json(r#"{"status":"ready"}"#))
}

async fn metrics(extract::State(state): Shared, headers: HeaderMap) -> Result<Response, Refusal> {
    bearer(&state, &headers)?.allow(Access { app: None, effect: Effect::Read })?;
    let stats = state.server.store.stats().await?;
    let text = state.metrics.as_ref().map(|metrics| metrics.text(&stats)).unwrap_or_default();
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    )
        .into_response())
}
