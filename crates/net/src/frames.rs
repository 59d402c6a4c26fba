//! The frames in which calls and their replies travel in binary form. `docs/format.md` has the bytes.
//!
//! An *exchange* is one message of calls, and the frames that answer it. It takes one POST to
//! [`CALLS_PATH`]. Or it shares a *link* with other exchanges: a connection that has left HTTP behind.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use hyper::{
    StatusCode,
    header::{self, HeaderName, HeaderValue},
};
use sessiondb::{Error, Result, transport::Reply};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use crate::wire::{self, Outcome};

pub(crate) const CALLS_PATH: &str = "/v1/calls";
pub(crate) const CONTENT_TYPE: &str = "application/vnd.sessiondb.calls";
/// What a client puts in the header `Upgrade` to ask for a link.
pub(crate) const LINK_PROTOCOL: &str = "sessiondb";
/// A larger message has a request of its own, so that it holds up nothing on the link.
pub(crate) const MOST_LINK_MESSAGE_BYTES: usize = 256 << 10;

/// A frame's exchange and kind, which follow its size.
const LABEL_BYTES: usize = size_of::<u32>() + size_of::<u8>();
/// A reader makes room for this much at a time. A frame of less than half of it is copied out, so that
/// whoever keeps a small reply does not keep the whole buffer.
pub(crate) const READ_BYTES: usize = 64 << 10;

/// The headers of a request for a link, and of the response that grants it.
pub(crate) fn link_headers() -> [(HeaderName, HeaderValue); 2] {
    [(header::CONNECTION, "upgrade"), (header::UPGRADE, LINK_PROTOCOL)]
        .map(|(name, value)| (name, HeaderValue::from_static(value)))
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum FrameKind {
    /// From the client: one call, or several writes.
    Calls = 1,
    /// Some events or sessions of a long reply.
    Part = 2,
    /// Ends an exchange with the reply or the error of each call.
    Outcomes = 3,
    /// Ends an exchange whose message was refused as a whole, with an HTTP status and an error.
    Refusal = 4,
    /// Asks the client to begin no more exchanges on this link.
    Closing = 5,
    /// Ends the exchange of a read whose reply would hold up the link. The client is to post it.
    TooLarge = 6,
}

pub(crate) struct Frame {
    pub exchange: u32,
    pub kind: FrameKind,
    pub body: Bytes,
}

/// Appends a frame whose body `write_body` appends.
pub(crate) fn write_frame(
    exchange: u32,
    kind: FrameKind,
    out: &mut Vec<u8>,
    write_body: impl FnOnce(&mut Vec<u8>),
) {
    write_with_size(out, |out| {
        out.extend_from_slice(&exchange.to_le_bytes());
        out.push(kind as u8);
        write_body(out);
    });
}

/// A frame that has no body.
pub(crate) fn empty_frame(exchange: u32, kind: FrameKind) -> Bytes {
    let mut frame = Vec::new();
    write_frame(exchange, kind, &mut frame, |_| {});
    frame.into()
}

/// The frame that refuses a message as a whole.
pub(crate) fn refusal_frame(exchange: u32, status: StatusCode, error: &Error) -> Bytes {
    let mut frame = Vec::new();
    write_frame(exchange, FrameKind::Refusal, &mut frame, |out| {
        out.extend_from_slice(&status.as_u16().to_le_bytes());
        out.extend_from_slice(wire::error_json(error).as_bytes());
    });
    frame.into()
}

fn write_with_size(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let size_field = out.len()..out.len() + size_of::<u64>();
    out.resize(size_field.end, 0);
    write(out);
    let size_bytes = (out.len() - size_field.end) as u64;
    out[size_field].copy_from_slice(&size_bytes.to_le_bytes());
}

/// Takes whole frames off the bytes that have arrived.
pub(crate) struct FrameDecoder(LengthDelimitedCodec);

impl FrameDecoder {
    pub fn for_calls() -> Self {
        Self::up_to(MOST_LINK_MESSAGE_BYTES)
    }

    /// Its limit only tells frames from other bytes. Any text, taken for a size, is far past it.
    pub fn for_replies() -> Self {
        Self::up_to(16 << 30)
    }

    fn up_to(body_bytes: usize) -> Self {
        let mut builder = LengthDelimitedCodec::builder();
        builder.little_endian().length_field_type::<u64>();
        Self(builder.max_frame_length(LABEL_BYTES + body_bytes).new_codec())
    }
}

impl Decoder for FrameDecoder {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, arrived: &mut BytesMut) -> io::Result<Option<Frame>> {
        use FrameKind::{Calls, Closing, Outcomes, Part, Refusal, TooLarge};
        let Some(mut frame) = self.0.decode(arrived)? else { return Ok(None) };
        let (exchange, number) = (frame.try_get_u32_le()?, frame.try_get_u8()?);
        let kind = [Calls, Part, Outcomes, Refusal, Closing, TooLarge]
            .into_iter()
            .find(|it| *it as u8 == number);
        let kind = kind.ok_or_else(|| io::Error::other("a frame is of an unknown kind"))?;
        let is_small = frame.len() < READ_BYTES / 2;
        let body = if is_small { Bytes::copy_from_slice(&frame) } else { frame.freeze() };
        Ok(Some(Frame { exchange, kind, body }))
    }
}

/// Appends the frame that ends an exchange. It has a result for each call, in order.
pub(crate) fn write_outcomes<'a>(
    exchange: u32,
    results: impl IntoIterator<Item = Result<&'a Reply, &'a Error>>,
    out: &mut Vec<u8>,
) {
    write_frame(exchange, FrameKind::Outcomes, out, |out| {
        for result in results {
            out.push(result.is_ok().into());
            write_with_size(out, |out| match result {
                Ok(reply) => reply.write_binary(out),
                Err(error) => out.extend_from_slice(wire::error_json(error).as_bytes()),
            });
        }
    });
}

/// Takes the result of a call to `operation` off the body of a frame of [`FrameKind::Outcomes`].
pub(crate) fn take_outcome(operation: &str, body: &mut Bytes) -> io::Result<Result<Reply>> {
    let (is_reply, size_bytes) = (body.try_get_u8()? == 1, body.try_get_u64_le()?);
    if size_bytes > body.len() as u64 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let bytes = body.split_to(size_bytes as usize);
    if is_reply {
        return Reply::from_binary(operation, &bytes).map(Ok).map_err(io::Error::other);
    }
    match serde_json::from_slice(&bytes)? {
        Outcome::Error(error) => Ok(Err(error.detail)),
        Outcome::Result(_) => Err(io::Error::other("a failure has no error")),
    }
}
