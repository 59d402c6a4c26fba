//! Serves an operation, or a batch of them.

use std::time::Duration;

use axum::{body::Body, extract};
use futures_util::{future::maybe_done, poll};
use http_body_util::BodyExt;
use hyper::{StatusCode, body::Body as _};
use sessiondb::{Error, Result, adk::{Case}, transport::{Effect, Reply, Request, Stamp}};
use tokio::{sync::SemaphorePermit, task::unconstrained, time::timeout};

use super::{
    State, Token,
    idempotency::KeyedWrite,
    routes::{Refusal, bearer},
};
use crate::{process::offload, wire};

/// JSON of more than this is read and written off the runtime's own threads.
const HEAVY_BYTES: usize = 1 << 20;

/// A watch is answered after this long at the latest, so that its client can tell it from a stall.
const WATCH_TIME: Duration = Duration::from_secs(10);

/// A body past the limit is read and dropped, up to this size and for this long.
const SKIPPED_BYTES: u64 = 1 << 30;
const SKIP_TIME: Duration = Duration::from_secs(5);

pub(super) async fn serve(
    name: &'static str,
    state: &State,
    request: extract::Request,
) -> Result<Vec<u8>, Refusal> {
    let (head, body) = request.into_parts();
    let token = bearer(state, &head.headers)?;
    let (text, _room) = read_body(state, body).await?;
    let (is_heavy, is_owner) = (text.len() > HEAVY_BYTES, state.server.tokens.is_none());
    if name == wire::BATCH {
        return Ok(batch(
            state,
            token,
            offload(is_heavy, move || decode_batch(&text, is_owner)).await?,
        )
        .await);
    }
    let header = |name| {
        head.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    let (key, age) = (
        header(wire::REQUEST_ID_HEADER),
        header(wire::RETRY_AGE_HEADER).map(|age| age.parse()).transpose(),
    );
    let age = age.map_err(|_| {
        Error::InvalidInput(format!("{} must be a whole number", wire::RETRY_AGE_HEADER))
    })?;
    let decoded =
        offload(is_heavy, move || decode(name, &text, key.as_deref(), age, is_owner)).await?;
    let reply = call(state, token, decoded).await?;
    let is_heavy = match &reply {
        Reply::Get(Some(session)) => {
            session.events.iter().map(sessiondb::Event::size_bytes).sum::<usize>() > HEAVY_BYTES
        }
        Reply::List(page) => page.sessions.len() > 1000,
        reply => matches!(reply, Reply::ReadBackup(_)),
    };
    let case = if head.uri.query() == Some("case=camel") { Case::Camel } else { Case::Snake };
    let encode = move || {
        let mut body = Vec::new();
        match reply {
            Reply::Get(Some(session)) => session.write_json(case, &mut body),
            reply => reply.write_json(&mut body),
        }
        Ok(body)
    };
    Ok(offload(is_heavy, encode).await?)
}

/// Reads a body within the limits. The permit stands for its share of the server's memory.
async fn read_body(
    state: &State,
    mut body: Body,
) -> Result<(String, SemaphorePermit<'_>), Refusal> {
    let limits = state.server.limits;
    let too_large = || {
        let error = Error::InvalidInput(format!(
            "the request is larger than the limit of {} bytes",
            limits.body_bytes
        ));
        Refusal(StatusCode::PAYLOAD_TOO_LARGE, error)
    };
    let room = |size_bytes: usize| {
        let permit = state.pending.try_acquire_many(size_bytes as u32);
        permit.map_err(|_| Error::Unavailable("the server is overloaded".into()))
    };
    if body.size_hint().lower() > limits.body_bytes as u64 {
        // A client that is still sending would see a broken connection, and not the refusal.
        if body.size_hint().lower() <= SKIPPED_BYTES {
            let _ =
                timeout(SKIP_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await;
        }
        return Err(too_large());
    }
    let (mut bytes, mut permit) = (Vec::new(), room(0)?);
    let stalled = |_| {
        Refusal(
            StatusCode::REQUEST_TIMEOUT,
            Error::Unavailable("the request's body stalled".into()),
        )
    };
    while !body.is_end_stream()
        && let Some(frame) = timeout(limits.stall, body.frame()).await.map_err(stalled)?
    {
        // `InvalidInput` would tell a client that no attempt at its write can have been stored.
        let frame = frame.map_err(|error| {
            let error = Error::Unavailable(format!("the request's body is broken: {error}"));
            Refusal(StatusCode::BAD_REQUEST, error)
        })?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > limits.body_bytes {
            return Err(too_large());
        }
        permit.merge(room(data.len())?);
        bytes.extend_from_slice(&data);
    }
    Ok((
        String::from_utf8(bytes)
            .map_err(|_| Error::InvalidInput("the request is not UTF-8".into()))?,
        permit,
    ))
}

/// A request that is ready to be served.
struct Decoded {
    request: Request,
    keyed: Option<KeyedWrite>,
    first_sent_ago: Option<Duration>,
}

fn decode(
    name: &str,
    text: &str,
    key: Option<&str>,
    age_ms: Option<u64>,
    is_owner: bool,
) -> Result<Decoded> {
    let text = if text.is_empty() { "{}" } else { text };
    let mut request = Request::from_json(name, text)?;
    let keyed = key.map_or(Ok(None), |key| KeyedWrite::of(&mut request, text, key, is_owner))?;
    Ok(Decoded { request, keyed, first_sent_ago: age_ms.map(Duration::from_millis) })
}

async fn call(state: &State, token: &Token, decoded: Decoded) -> Result<Reply, Refusal> {
    let Decoded { request, keyed, first_sent_ago } = decoded;
    let backend = state.server.store.backend();
    match (&request, &token.app) {
        (Request::Apps(_), Some(own)) => {
            let apps = state.server.store.apps().await?.into_iter();
            return Ok(Reply::Apps(apps.filter(|app| app == own).collect()));
        }
        (Request::Find(find), Some(own)) => {
            let keys = state.server.store.find(&find.id).await?.into_iter();
            return Ok(Reply::Find(keys.filter(|key| key.app() == own).collect()));
        }
        // Any caller may want its own writes to be durable, and it changes nothing.
        (Request::Flush(_), _) if !token.read_only => {}
        _ => token.allow(request.access())?,
    }
    if let Some(keyed) = &keyed {
        let reused = |error| Refusal(StatusCode::UNPROCESSABLE_ENTITY, error);
        state.recent_keys.claim(token, keyed).map_err(reused)?;
    }
    let request_id = keyed.map(|keyed| keyed.request_id);
    let stamp = Stamp { request_id, first_sent_ago, ..Stamp::default() };
    if matches!(request, Request::Watch(_)) {
        return tokio::select! {
            Ok(reply) = timeout(WATCH_TIME, backend.call(request, stamp)) => Ok(reply?),
            _ = timeout(WATCH_TIME, state.must_make_way()) => Ok(Reply::Watch(())),
        };
    }
    Ok(backend.call(request, stamp).await?)
}

fn decode_batch(text: &str, is_owner: bool) -> Result<Vec<Result<Decoded>>> {
    let calls: Vec<wire::BatchCall<'_>> = serde_json::from_str(text)
        .map_err(|error| Error::InvalidInput(format!("invalid batch: {error}")))?;
    if calls.len() > wire::BATCH_CALLS {
        return Err(Error::InvalidInput(format!(
            "a batch has at most {} calls",
            wire::BATCH_CALLS
        )));
    }
    let decode = |call: &wire::BatchCall<'_>| {
        let decoded = decode(
            &call.op,
            call.body.get(),
            call.idempotency_key.as_deref(),
            call.retry_age_ms,
            is_owner,
        )?;
        let is_write = decoded.request.access().effect == Effect::Write;
        is_write
            .then_some(decoded)
            .ok_or_else(|| Error::InvalidInput("a batch takes only writes".into()))
    };
    Ok(calls.iter().map(decode).collect())
}

/// Each call succeeds or fails on its own.
async fn batch(state: &State, token: &Token, calls: Vec<Result<Decoded>>) -> Vec<u8> {
    let serve = async |decoded: Result<Decoded>| call(state, token, decoded?).await;
    // The first poll queues a write. They end in order, so waiting for the last first takes one wake-up.
    let mut calls: Vec<_> = calls
        .into_iter()
        .map(|decoded| Box::pin(maybe_done(unconstrained(serve(decoded)))))
        .collect();
    for call in &mut calls {
        let _ = poll!(call);
    }
    for call in calls.iter_mut().rev() {
        call.await;
    }
    let mut body = vec![b'['];
    for (index, result) in
        calls.iter_mut().filter_map(|call| call.as_mut().take_output()).enumerate()
    {
        body.extend((index > 0).then_some(b','));
        match result {
            Ok(reply) => {
                body.extend_from_slice(br#"{"result":"#);
                reply.write_json(&mut body);
                body.push(b'}');
            }
            Err(Refusal(_, error)) => wire::write_error(&error, &mut body),
        }
    }
    body.push(b']');
    body
}
