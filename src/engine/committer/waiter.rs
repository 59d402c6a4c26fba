//! The commands that wait for their group to become durable.

use tokio::sync::oneshot;

use crate::{Error, Result, Session, SessionKey, command::Answer, engine::Live, op::Reply};

/// A decided command. Even a refusal waits for the group, since it may rest on a record in it.
pub(super) struct Waiter {
    pub key: SessionKey,
    /// How many of the group's frames are its own or come before them.
    pub frame_count: usize,
    pub has_records: bool,
    /// The answer and where it goes, until it has been sent.
    pub open: Option<(Result<Answer>, oneshot::Sender<Result<Reply>>)>,
}

impl Waiter {
    /// Answers, unless the answer has to be read from the projections.
    pub fn answer_early(&mut self) {
        if !matches!(self.open, Some((Ok(Answer::Summary(_)), _))) {
            self.answer(|_| Err(Error::Closed));
        }
    }

    /// Answers from the projections, which have its records and no later ones.
    pub fn settle(&mut self, live: &Live) {
        let summary =
            self.open.as_ref().filter(|(answer, _)| matches!(answer, Ok(Answer::Summary(_))));
        let summary = summary.and_then(|_| live.projections.summary(&self.key));
        self.answer(|wrap| summary.map(wrap).ok_or(Error::Closed));
    }

    pub fn fail(&mut self, error: &Error) {
        if let Some((answer, _)) = &mut self.open {
            *answer = Err(if self.has_records {
                Error::OutcomeUnknown(error.to_string())
            } else {
                error.clone()
            });
        }
        self.answer_early();
    }

    fn answer(&mut self, summarize: impl FnOnce(fn(Session) -> Reply) -> Result<Reply>) {
        if let Some((answer, reply)) = self.open.take() {
            // A caller that has gone away has its write all the same.
            let _ = reply.send(answer.and_then(|answer| match answer {
                Answer::Ready(reply) => Ok(reply),
                Answer::Summary(wrap) => summarize(wrap),
            }));
        }
    }
}
