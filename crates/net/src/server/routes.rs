//! The server's paths, and the handler of each.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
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
    body,
    follow::{self, FollowQuery},
    metrics::Metrics,
    openapi,
    operation::Operations,
    response::{HttpError, json_response},
};
use crate::wire;

const METRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The parts that the handlers use.
pub(super) struct Api {
    pub store: Store,
    pub callers: Callers,
    pub operations: Operations,
    /// The holder of a shared directory keeps none.
    pub metrics: Option<Metrics>,
    /// It is cancelled when the server starts to shut down.
    pub stop: CancellationToken,
}

pub(super) fn router(api: Api) -> Router {
    let mut router = Router::new()
        .route("/healthz", get(async || json_response(r#"{"status":"alive"}"#)))
        .route("/readyz", get(serve_ready))
        .route("/metrics", get(serve_metrics))
        .route("/openapi.json", get(async || json_response(openapi::document().to_string())))
        .route("/v1/follow", get(serve_follow));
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
        Ok(token) => api.operations.serve(name, token, request).await,
        Err(denied) => {
            // A stranger on the network gets no such work from the server.
            if api.callers.kind() == CallerKind::Guest {
                body::discard(request.into_body()).await;
            }
            Err(denied)
        }
    };
    let outcome = result.as_ref().map_or_else(|failure| failure.error.kind(), |_| "ok");
    if let Some(metrics) = &api.metrics {
        metrics.record(name, outcome, started.elapsed());
    }
    if let Err(HttpError { status: StatusCode::INTERNAL_SERVER_ERROR, error }) = &result {
        tracing::error!(operation = name, %error, "failed");
    } else {
        // The messages of other errors can quote the request, so only their kind is logged.
        tracing::debug!(
            operation = name,
            outcome,
            micros = started.elapsed().as_micros(),
            "served"
        );
    }
    result.map(json_response)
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

async fn serve_ready(State(api): State<Arc<Api>>) -> Result<Response, HttpError> {
    let is_ready = match api.store.call(op::Ready::default()).await {
        // The server is the guest of a 0.1.0 holder, which does not have that operation.
        Err(Error::NotFound(_)) => {
            api.store.stats().await.is_ok_and(|stats| stats.write_failure.is_none())
        }
        result => result.is_ok(),
    };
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
    let text = api.metrics.as_ref().map(|metrics| metrics.text(&stats)).unwrap_or_default();
    Ok(([(header::CONTENT_TYPE, METRICS_CONTENT_TYPE)], text).into_response())
}

async fn wrong_method() -> HttpError {
    let error = Error::InvalidInput("operations take POST, and the other paths GET".into());
    HttpError { status: StatusCode::METHOD_NOT_ALLOWED, error }
}

async fn unknown_path() -> HttpError {
    Error::NotFound("this path (/openapi.json lists them)".into()).into()
}
