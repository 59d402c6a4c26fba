//! Serves one message of binary calls, whether it came in a POST or on a link.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use sessiondb::transport::{self, Effect, ReplyInParts, Request};
use tokio::sync::Semaphore;

use super::{
    auth::Token,
    decode::{DecodedCall, decode_binary_calls},
    operation::Operations,
    reply::EncodedReply,
    reply_form::ReplyForm,
    response::HttpError,
};
use crate::{
    frames::{self, FrameKind},
    tasks::Cost,
};

/// What stands for the operation in the metrics, for a call that cannot be decoded.
pub(super) const UNDECODED: &str = "calls";
/// No other frame can pass one that is being sent, so a link carries no larger one for a read.
const MOST_LINK_FRAME_BYTES: usize = 1 << 20;

pub(super) struct ServedExchange<'a> {
    pub operations: &'a Operations,
    pub token: &'a Token,
    pub number: u32,
    pub carrier: Carrier<'a>,
}

/// What a message came in.
#[derive(Clone, Copy)]
pub(super) enum Carrier<'a> {
    Post,
    /// `read_turns` bounds the reads that the link has under way, each of which holds some memory.
    Link {
        read_turns: &'a Arc<Semaphore>,
    },
}

impl ServedExchange<'_> {
    /// Returns the frames that answer the message. It fails only if that is refused as a whole.
    pub async fn serve(self, message: Bytes) -> Result<EncodedReply, HttpError> {
        let (started, caller) = (Instant::now(), self.operations.caller);
        let decoding = Cost::of_json(message.len());
        let mut calls = decoding.run(move || decode_binary_calls(message, caller)).await?;
        let name_of = |call: &sessiondb::Result<DecodedCall>| {
            call.as_ref().map_or(UNDECODED, |call| call.request.name())
        };
        let names: Vec<_> = calls.iter().map(name_of).collect();
        let results = if calls.len() == 1 {
            match self.serve_alone(calls.remove(0)).await {
                Ok(reply) => {
                    self.operations.record(names[0], None, started.elapsed());
                    return Ok(reply);
                }
                Err(failure) => vec![Err(failure)],
            }
        } else {
            self.operations.executor.execute_batch(self.token, calls).await
        };
        let elapsed = started.elapsed();
        for (name, result) in names.into_iter().zip(&results) {
            self.operations.record(name, result.as_ref().err(), elapsed);
        }
        let mut frame = Vec::new();
        let outcomes =
            results.iter().map(|result| result.as_ref().map_err(|failure| &failure.error));
        frames::write_outcomes(self.number, outcomes, &mut frame);
        Ok(EncodedReply::Whole(frame.into()))
    }

    async fn serve_alone(
        &self,
        call: sessiondb::Result<DecodedCall>,
    ) -> Result<EncodedReply, HttpError> {
        let call = call?;
        let is_read = call.request.access().effect == Effect::Read
            && !call.request.is_watch()
            // It may wait for the index to be built, and must not keep other reads waiting meanwhile.
            && !matches!(call.request, Request::Search(_));
        let is_get_or_list = matches!(call.request, Request::Get(_) | Request::List(_));
        let turn = match self.carrier {
            Carrier::Link { read_turns } if is_read => {
                read_turns.clone().acquire_owned().await.ok()
            }
            Carrier::Link { .. } | Carrier::Post => None,
        };
        let reply = self.operations.executor.execute_in_parts(self.token, call).await?;
        if is_get_or_list
            && matches!(self.carrier, Carrier::Link { .. })
            && would_hold_up_link(&reply)
        {
            return Ok(EncodedReply::Whole(frames::empty_frame(self.number, FrameKind::TooLarge)));
        }
        Ok(match self.operations.replies.encode(reply, ReplyForm::Frames(self.number)).await? {
            EncodedReply::InParts(parts) => {
                let keep_turn = move |_: &_| _ = &turn;
                EncodedReply::InParts(parts.inspect(keep_turn).boxed())
            }
            whole => whole,
        })
    }
}

fn would_hold_up_link(ReplyInParts { start, parts }: &ReplyInParts) -> bool {
    let mut sizes = parts.iter().map(|part| part.size_bytes);
    transport::reply_size_bytes(start) > MOST_LINK_FRAME_BYTES
        || sizes.any(|size_bytes| size_bytes > MOST_LINK_FRAME_BYTES)
}
