//! Puts the frames that answer a message together into the result of each of its calls.

use bytes::{Buf, Bytes};
use hyper::StatusCode;
use sessiondb::transport::Part;

use super::{Attempt, Call, Endpoint, Failure};
use crate::frames::{self, Frame, FrameKind};

#[derive(Default)]
pub(super) struct Answer {
    parts: Vec<Part>,
    /// The frame that has ended the exchange.
    last: Option<Frame>,
}

impl Answer {
    pub fn add(&mut self, frame: Frame) -> Result<(), Failure> {
        match frame.kind {
            FrameKind::Part => {
                self.parts.push(Part::from_binary(&frame.body).map_err(Failure::undecodable)?);
            }
            _ => self.last = Some(frame),
        }
        Ok(())
    }

    pub fn is_complete(&self) -> bool {
        self.last.is_some()
    }

    pub fn is_too_large_for_link(&self) -> bool {
        self.last.as_ref().is_some_and(|frame| frame.kind == FrameKind::TooLarge)
    }

    /// How the attempt at each of `calls` ended, unless the message failed as a whole.
    pub fn into_attempts(self, calls: &[Call], from: &Endpoint) -> Result<Vec<Attempt>, Failure> {
        let mut body = match self.last {
            Some(Frame { kind: FrameKind::Outcomes, body, .. }) => body,
            Some(Frame { kind: FrameKind::Refusal, body, .. }) => return Err(refusal(body, from)),
            _ => return Err(Failure::undecodable("it does not answer the calls")),
        };
        let mut parts = self.parts.into_iter();
        let attempt = |call: &Call| {
            let outcome = frames::take_outcome(call.request.name(), &mut body);
            let mut reply = outcome.map_err(Failure::undecodable)??;
            parts.try_for_each(|part| reply.add_part(part)).map_err(Failure::undecodable)?;
            Ok(reply)
        };
        Ok(calls.iter().map(attempt).collect())
    }
}

fn refusal(mut body: Bytes, from: &Endpoint) -> Failure {
    match StatusCode::from_u16(body.try_get_u16_le().unwrap_or_default()) {
        Ok(status) => Failure::of_response(status, &body, from),
        Err(error) => Failure::undecodable(error),
    }
}
