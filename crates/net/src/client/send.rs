//! Makes one attempt at one or more calls to a server.

use futures_util::future::join_all;
use sessiondb::transport::{Reply, Request, Stamp};

use super::{
    Attempt, Call, Failure, batch,
    pool::{ConnectionPool, TimeLimit},
};
use crate::{tasks::Cost, wire};

/// Returns how the attempt at each of `calls` ended. If there are several, they must all be writes,
/// and they go in one batch.
pub(crate) async fn send(pool: &ConnectionPool, calls: &[Call]) -> Vec<Attempt> {
    if let [call] = calls {
        return vec![send_alone(pool, call).await];
    }
    match pool.post(wire::BATCH, batch::encode(calls), Stamp::default(), TimeLimit::Usual).await {
        Ok(body) => batch::decode(&body, calls),
        // The batch may be too large for the server or a proxy, although each write alone is not.
        Err(Failure::Blocked(_)) => join_all(calls.iter().map(|call| send_alone(pool, call))).await,
        Err(failure) => vec![Err(failure); calls.len()],
    }
}

async fn send_alone(pool: &ConnectionPool, call: &Call) -> Attempt {
    let time_limit = time_limit(&call.request);
    // Calls that wait for long are not counted, or they could leave no connection for the others.
    let waits_long =
        time_limit == TimeLimit::Unlimited || matches!(call.request, Request::Watch(_));
    let _reservation = if waits_long { None } else { Some(pool.reserve().await?) };
    let operation = call.request.name();
    let body = pool.post(operation, call.body.clone(), call.stamp(), time_limit).await?;
    let cost = Cost::of_json(body.len());
    let json = body.clone();
    let decode = move || Reply::from_json(operation, &String::from_utf8_lossy(&json));
    cost.run(decode).await.map_err(|error| match wire::find_late_error(&body) {
        Some(late_error) => Failure::from(late_error),
        None => Failure::undecodable(error),
    })
}

fn time_limit(request: &Request) -> TimeLimit {
    match request {
        // The larger the store is, the longer these take.
        Request::Compact(_) | Request::Purge(_) | Request::Verify(_) | Request::ReadBackup(_) => {
            TimeLimit::Unlimited
        }
        _ => TimeLimit::Usual,
    }
}
