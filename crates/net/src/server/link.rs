//! Serves a link: a connection that has left HTTP behind, and carries many exchanges at once.

use std::{
    io,
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    FutureExt, StreamExt,
    stream::{BoxStream, SelectAll},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter},
    sync::Semaphore,
    time::{Instant, sleep},
};
use tokio_util::codec::FramedRead;

use super::{
    admission::Admission,
    auth::Token,
    exchange::{Carrier, ServedExchange, UNDECODED},
    operation::Operations,
    reply::EncodedReply,
};
use crate::frames::{self, Frame, FrameDecoder, FrameKind};

/// While this many exchanges are under way, no more are read. Most are watches, if there are so many.
const MOST_EXCHANGES: usize = 16_384;
const MOST_READS: usize = 64;
/// How long an idle client gets to close a link that it has been asked to close.
const CLOSING_TIME: Duration = Duration::from_millis(500);

/// Goes with a request for a link. The handler that grants it tells the connection through this.
pub(super) type LinkGrant = Arc<OnceLock<ServedLink>>;

pub(super) struct ServedLink {
    operations: Arc<Operations>,
    token: Token,
    read_turns: Arc<Semaphore>,
}

impl ServedLink {
    pub fn new(operations: Arc<Operations>, token: Token) -> Self {
        Self { operations, token, read_turns: Semaphore::new(MOST_READS).into() }
    }

    /// `unread` is what arrived behind the request for the link. An idle link is closed after `stall`.
    pub async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite,
        unread: Bytes,
        admission: &Admission,
        stall: Duration,
    ) -> io::Result<()> {
        let (reader, writer) = tokio::io::split(stream);
        let reader = io::Cursor::new(unread).chain(reader);
        let mut incoming =
            FramedRead::with_capacity(reader, FrameDecoder::for_calls(), frames::READ_BYTES);
        let mut writer = BufWriter::new(writer);
        let mut exchanges = SelectAll::new();
        let (mut asked_to_finish, mut idle_timer) =
            (pin!(admission.asked_to_finish()), pin!(sleep(stall)));
        let mut is_closing = false;
        loop {
            let mut should_close = false;
            tokio::select! {
                frame = incoming.next(), if exchanges.len() < MOST_EXCHANGES => {
                    match frame.transpose()? {
                        Some(frame) if frame.kind == FrameKind::Calls => {
                            exchanges.push(self.answer(frame));
                        }
                        _ => return Ok(()),
                    }
                }
                mut ready = exchanges.next(), if !exchanges.is_empty() => {
                    // The frames that are ready together share one write.
                    while let Some(frame) = ready {
                        writer.write_all(&frame).await?;
                        ready = exchanges.next().now_or_never().flatten();
                    }
                }
                () = &mut asked_to_finish, if !is_closing => should_close = true,
                () = &mut idle_timer, if exchanges.is_empty() => {
                    if is_closing {
                        return Ok(());
                    }
                    should_close = true;
                }
            }
            // The client closes the link. If the server did, a call that is on its way would be lost.
            if should_close {
                is_closing = true;
                writer.write_all(&frames::empty_frame(0, FrameKind::Closing)).await?;
            }
            writer.flush().await?;
            idle_timer
                .as_mut()
                .reset(Instant::now() + if is_closing { CLOSING_TIME } else { stall });
        }
    }

    /// The frames that answer a message. It is served as they are asked for.
    fn answer(&self, Frame { exchange: number, body, .. }: Frame) -> BoxStream<'_, Bytes> {
        let Self { operations, token, read_turns } = self;
        let serve = async move {
            let _reservation = operations.bodies.admit(body.len())?;
            let carrier = Carrier::Link { read_turns };
            ServedExchange { operations, token, number, carrier }.serve(body).await
        };
        let frames = serve.map(move |served| {
            let reply = served.unwrap_or_else(|failure| {
                operations.record(UNDECODED, Some(&failure), Duration::ZERO);
                EncodedReply::Whole(frames::refusal_frame(number, failure.status, &failure.error))
            });
            // Only a reply in JSON fails in the middle. One in frames ends with its error.
            reply.into_chunks().filter_map(async |chunk| chunk.ok())
        });
        frames.flatten_stream().boxed()
    }
}
