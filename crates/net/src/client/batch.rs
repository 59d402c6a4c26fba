//! Sends several writes in one request.

use std::io::Write;

use sessiondb::{Error, transport::{Reply, Stamp}};

use super::{Attempt, Link, Outgoing};
use crate::wire;

/// An attempt at each call, or else the one that they all share.
pub(super) async fn send(link: &Link, calls: &[Outgoing]) -> Result<Vec<Attempt>, Attempt> {
    let mut body = Vec::with_capacity(calls.iter().map(|call| call.body.len() + 128).sum());
    for (index, call) in calls.iter().enumerate() {
        let (request, stamp, call) = (&call.request, call.stamp(), &call.body);
        let (start, op, id) = (
            if index == 0 { '[' } else { ',' },
            request.name(),
            stamp.request_id.unwrap_or_default(),
        );
        let age = stamp.first_sent_ago.map_or("null".into(), |age| age.as_millis().to_string());
        let _ = write!(
            body,
            r#"{start}{{"op":"{op}","idempotency_key":"{id:032x}","retry_age_ms":{age},"body":"#
        );
        body.extend_from_slice(call);
        body.push(b'}');
    }
    body.push(b']');
    let body = link.exchange(wire::BATCH, body.into(), Stamp::default(), false).await?;
    let senseless = |error: &dyn std::fmt::Display| {
        Attempt::Done(Err(Error::OutcomeUnknown(format!("the reply makes no sense: {error}"))))
    };
    let answers: Vec<wire::Answer<'_>> =
        serde_json::from_slice(&body).map_err(|error| senseless(&error))?;
    if answers.len() != calls.len() {
        return Err(senseless(&"it does not answer each call"));
    }
    let attempt = |(answer, call): (wire::Answer<'_>, &Outgoing)| match answer {
        wire::Answer::Result(json) => Reply::from_json(call.request.name(), json.get())
            .map_or_else(|e| senseless(&e), |r| Ok(r).into()),
        wire::Answer::Error(problem) => Err(problem.detail).into(),
    };
    Ok(answers.into_iter().zip(calls).map(attempt).collect())
}
