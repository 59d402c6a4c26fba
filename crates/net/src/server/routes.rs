//! The server's paths, and the handler of each.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    body::Body,
    extract::{Query, Request as HttpRequest, State, rejection::QueryRejection},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use hyper::{HeaderMap, StatusCode, header};
use sessiondb::{
    Error, Store, op,
    transport::{Access, Effect, Request},
};
use tokio_util::sync::CancellationToken;

use super::{
    auth::{CallerKind, Callers},
    body::{self, RequestBody},
    changes::{self, ChangesQuery},
    exchange::{Carrier, ServedExchange, UNDECODED},
    follow::{self, FollowQuery},
    link::{LinkGrant, ServedLink},
    openapi,
    operation::Operations,
    response::{HttpError, json_response},
};
use crate::{frames, wire};

const METRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The parts that the handlers use.
pub(super) struct Api {
    pub store: Store,
    pub callers: Callers,
    pub operations: Arc<Operations>,
    /// It is cancelled when the server starts to shut down.
    pub stop: CancellationToken,
}

pub(super) fn router(api: Api) -> Router {
    let mut router = Router::new()
        .route("/healthz", get(async || json_response(r#"{"status":"alive"}"#)))
        .route("/readyz", get(serve_ready))
        .route("/metrics", get(serve_metrics))
        .route("/openapi.json", get(async || json_response(openapi::document().to_string())))
        .route("/v1/follow", get(serve_follow))
        .route("/v1/changes", get(serve_changes))
        .route(frames::CALLS_PATH, post(serve_calls));
    let operations = Request::NAMES.iter().copied().filter(|name| *name != wire::CLOSE);
    for name in operations.chain([wire::BATCH]) {
        let handler = move |api, request| serve_operation(name, api, request);
        router = router.route(&format!("/v1/{name}"), post(handler));
    }
    router
        .method_not_allowed_fallback(wrong_method)
        .fallback(unknown_path)
        .with_state(Arc::new(api))
}

/// Serves an operation or a batch, and records it in the metrics and the log.
async fn serve_operation(
    name: &'static str,
    State(api): State<Arc<Api>>,
    request: HttpRequest,
) -> Result<Response, HttpError> {
    let started = Instant::now();
    let result = match api.callers.authenticate(request.headers()) {
        Ok(token) => api.operations.serve_json(name, token, request).await,
        Err(denied) => {
            // A stranger on the network gets no such work from the server.
            if api.callers.kind() == CallerKind::Guest {
                body::discard(request.into_body()).await;
            }
            Err(denied)
        }
    };
    api.operations.record(name, result.as_ref().err(), started.elapsed());
    result.map(json_response)
}

/// Serves a message of binary calls, or grants a link.
async fn serve_calls(
    State(api): State<Arc<Api>>,
    request: HttpRequest,
) -> Result<Response, HttpError> {
    let (operations, started) = (&api.operations, Instant::now());
    let serve = async {
        let token = api.callers.authenticate(request.headers())?;
        if let Some(grant) = request.extensions().get::<LinkGrant>() {
            grant.get_or_init(|| ServedLink::new(operations.clone(), token.clone()));
            return Ok((StatusCode::SWITCHING_PROTOCOLS, frames::link_headers()).into_response());
        }
        let RequestBody { bytes, reservation: _reservation } =
            operations.bodies.read(request.into_body()).await?;
        let exchange = ServedExchange { operations, token, number: 0, carrier: Carrier::Post };
        let body = Body::from(exchange.serve(bytes.into()).await?);
        Ok(([(header::CONTENT_TYPE, frames::CONTENT_TYPE)], body).into_response())
    };
    serve
        .await
        .inspect_err(|failure| operations.record(UNDECODED, Some(failure), started.elapsed()))
}

async fn serve_follow(
    State(api): State<Arc<Api>>,
    headers: HeaderMap,
    query: Result<Query<FollowQuery>, QueryRejection>,
) -> Result<Response, HttpError> {
    let token = api.callers.authenticate(&headers)?;
    let Query(query) = query.map_err(|error| Error::InvalidInput(error.body_text()))?;
    token.check_allows(Access { app: Some(&query.app), effect: Effect::Read })?;
    Ok(follow::stream_updates(&api.store, query, &headers, api.stop.clone()).await?)
}

async fn serve_changes(
    State(api): State<Arc<Api>>,
    headers: HeaderMap,
    query: Result<Query<ChangesQuery>, QueryRejection>,
) -> Result<Response, HttpError> {
    let token = api.callers.authenticate(&headers)?;
    let Query(mut query) = query.map_err(|error| Error::InvalidInput(error.body_text()))?;
    query.app = query.app.or_else(|| token.app.clone());
    token.check_allows(Access { app: query.app.as_deref(), effect: Effect::Read })?;
    Ok(changes::stream_changes(&api.store, query, &headers, api.stop.clone()).await?)
}

async fn serve_ready(State(api): State<Arc<Api>>) -> Result<Response, HttpError> {
    let is_ready = api.store.call(op::Ready::default()).await.is_ok();
    if !is_ready || api.stop.is_cancelled() {
        return Err(Error::Unavailable("the store takes no writes at present".into()).into());
    }
    Ok(json_response(r#"{"status":"ready"}"#))
}

async fn serve_metrics(
    State(api): State<Arc<Api>>,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    let token = api.callers.authenticate(&headers)?;
    token.check_allows(Access { app: None, effect: Effect::Read })?;
    let stats = api.store.stats().await?;
    let text =
        api.operations.metrics.as_ref().map(|metrics| metrics.text(&stats)).unwrap_or_default();
    Ok(([(header::CONTENT_TYPE, METRICS_CONTENT_TYPE)], text).into_response())
}

async fn wrong_method() -> HttpError {
    let error = Error::InvalidInput("operations take POST, and the other paths GET".into());
    HttpError { status: StatusCode::METHOD_NOT_ALLOWED, error }
}

async fn unknown_path() -> HttpError {
    Error::NotFound("this path (/openapi.json lists them)".into()).into()
}
