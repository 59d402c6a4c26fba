//! The two forms of a reply, JSON and frames, and where they differ.

use bytes::Bytes;
use hyper::StatusCode;
use sessiondb::{
    Error, Result,
    adk::Case,
    transport::{Part, Reply},
};

use crate::{
    frames::{self, FrameKind},
    wire,
};

#[derive(Clone, Copy)]
pub(super) enum ReplyForm {
    /// With ADK's fields in the reply to a `get` spelled in this case.
    Json(Case),
    /// For the exchange with this number.
    Frames(u32),
}

impl ReplyForm {
    pub fn write_reply(self, reply: &Reply, out: &mut Vec<u8>) {
        match (self, reply) {
            (Self::Json(case), Reply::Get(Some(session))) => session.write_json(case, out),
            (Self::Json(_), other) => other.write_json(out),
            (Self::Frames(exchange), _) => frames::write_outcomes(exchange, [Ok(reply)], out),
        }
    }

    /// Where the parts of a long reply go, in the encoding of its start.
    pub fn place_of_parts(self, start: &[u8]) -> usize {
        let Self::Json(_) = self else { return 0 };
        // A session's JSON ends with its list of events, and a page's begins with its list of sessions.
        let list_end = start.strip_suffix(b"]}").unwrap_or(br#"{"sessions":["#).len();
        debug_assert_eq!(&start[list_end - 1..=list_end], b"[]");
        list_end
    }

    /// What stands between two parts.
    pub fn separator(self) -> &'static [u8] {
        if matches!(self, Self::Json(_)) { b"," } else { b"" }
    }

    pub fn write_part(self, part: &Part, out: &mut Vec<u8>) {
        match self {
            Self::Json(case) => part.write_json(case, out),
            Self::Frames(exchange) => {
                frames::write_frame(exchange, FrameKind::Part, out, |out| part.write_binary(out));
            }
        }
    }

    /// What ends a reply that has failed after it began. An error is to break the connection.
    pub fn late_error(self, error: Error) -> Result<Bytes> {
        let is_passing = wire::status(&error) == StatusCode::SERVICE_UNAVAILABLE;
        if !is_passing {
            tracing::error!(%error, "a reply failed after it had begun");
        }
        match self {
            // Breaking the connection makes the client try again, as it would after this error.
            Self::Json(_) if is_passing => Err(error),
            Self::Json(_) => Ok(wire::late_error(&error).into()),
            Self::Frames(exchange) => {
                let mut frame = Vec::new();
                frames::write_outcomes(exchange, [Err(&error)], &mut frame);
                Ok(frame.into())
            }
        }
    }
}
