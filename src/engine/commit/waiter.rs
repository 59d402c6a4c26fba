//! The commands that wait for their group to become durable.

use super::queue::ReplySender;
use crate::{
    Error, Result, SessionKey,
    operations::{Answer, Reply},
    storage::projection::Projections,
};

/// A decided command. Even a refusal waits for the group, since it may rest on a record in it.
pub(super) struct Waiter {
    key: SessionKey,
    /// How many of the group's frames are its own or come before them. The group sets it.
    pub frame_count: usize,
    has_records: bool,
    /// `None` once it has been sent.
    unsent: Option<Unsent>,
}

struct Unsent {
    answer: Result<Answer<Reply>>,
    reply: ReplySender,
}

impl Waiter {
    pub fn new(
        key: SessionKey,
        has_records: bool,
        answer: Result<Answer<Reply>>,
        reply: ReplySender,
    ) -> Self {
        Self { key, frame_count: 0, has_records, unsent: Some(Unsent { answer, reply }) }
    }

    /// The command's key, if it changes anything.
    pub fn changed_key(&self) -> Option<&SessionKey> {
        self.has_records.then_some(&self.key)
    }

    /// Answers, unless the answer has to be read from the projections.
    pub fn answer_if_ready(&mut self) {
        match self.unsent.take() {
            Some(Unsent { answer: Ok(Answer::Ready(ready)), reply }) => reply.send(Ok(ready)),
            Some(Unsent { answer: Err(error), reply }) => reply.send(Err(error)),
            unsent => self.unsent = unsent,
        }
    }

    /// Answers from the projections, which must have its records and no later ones.
    pub fn answer(&mut self, projections: &Projections) {
        if let Some(Unsent { answer, reply }) = self.unsent.take() {
            reply.send(answer.and_then(|answer| match answer {
                Answer::Ready(ready) => Ok(ready),
                Answer::FromSession(make) => {
                    projections.session_without_events(&self.key).map(make).ok_or(Error::Closed)
                }
            }));
        }
    }

    /// Answers that the group could not be written. Its own records may be on the disk all the same.
    pub fn fail(&mut self, error: &Error) {
        if let Some(Unsent { reply, .. }) = self.unsent.take() {
            reply.send(Err(match self.has_records {
                true => Error::OutcomeUnknown(error.to_string()),
                false => error.clone(),
            }));
        }
    }
}
