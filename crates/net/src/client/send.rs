//! Makes one attempt at one or more calls to a server: on its link if there is one, or else in a POST.

use std::time::Duration;

use futures_util::future::join_all;
use sessiondb::transport::{self, Request, STAMP_BYTES};

use super::{
    Attempt, Call, Failure,
    answer::Answer,
    pool::{CALL_TIMEOUT, ConnectionPool},
};

/// A message gets one more second for each this many of its bytes.
const SLOWEST_BYTES_PER_SECOND: usize = 256 << 10;

/// Returns how the attempt at each of `calls` ended. If there are several, they must all be writes.
pub(crate) async fn send(pool: &ConnectionPool, calls: &[Call]) -> Vec<Attempt> {
    match exchange(pool, calls).await {
        Ok(attempts) => attempts,
        // The batch may be too large for the server or a proxy, although each write alone is not.
        Err(Failure::Blocked(_)) if calls.len() > 1 => {
            let alone = calls.chunks(1).map(async |call| exchange(pool, call).await?.remove(0));
            join_all(alone.collect::<Vec<_>>()).await
        }
        Err(failure) => vec![Err(failure); calls.len()],
    }
}

async fn exchange(pool: &ConnectionPool, calls: &[Call]) -> Result<Vec<Attempt>, Failure> {
    let size_bytes = calls.iter().map(|call| STAMP_BYTES + call.body.len()).sum();
    let mut message = Vec::with_capacity(size_bytes);
    calls.iter().for_each(|call| transport::write_call(call.stamp(), &call.body, &mut message));
    let request = &calls[0].request;
    let longest_wait = longest_wait(request, size_bytes);

    let mut answer = Answer::default();
    if let Some(mut exchange) = pool.begin_on_link(&message) {
        while !answer.is_complete() {
            let frame = exchange.next_frame(longest_wait).await;
            answer.add(frame.map_err(|error| Failure::lost(pool.endpoint(), error))?)?;
        }
    }
    if !answer.is_complete() || answer.is_too_large_for_link() {
        answer = Answer::default();
        // Calls that wait for long are not counted, or they could leave no connection for the others.
        let waits_long = longest_wait == Duration::MAX || request.is_watch();
        let _reservation = if waits_long { None } else { Some(pool.reserve().await?) };
        pool.post(message.into(), longest_wait, &mut answer).await?;
    }
    answer.into_attempts(calls, pool.endpoint())
}

/// How long to wait for an answer to begin.
fn longest_wait(request: &Request, size_bytes: usize) -> Duration {
    match request {
        // The larger the store is, the longer these take. A first search builds the index.
        Request::Search(_)
        | Request::Compact(_)
        | Request::Purge(_)
        | Request::Verify(_)
        | Request::ReadBackup(_) => Duration::MAX,
        _ => CALL_TIMEOUT + Duration::from_secs((size_bytes / SLOWEST_BYTES_PER_SECOND) as u64),
    }
}
