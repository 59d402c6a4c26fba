//! Applies the commands of each message to the node's store.

use std::{future::ready, task::Poll};

use futures_util::poll;
use sessiondb::{
    Error, Result, Store,
    op::Pending,
    transport::{Effect, Reply, Request, Stamp},
};

use super::reader::IncomingMessage;
use crate::{
    ids::Order,
    local_store::{save_progress, stored_order},
    message::{self, Command},
    progress::Progress,
};

/// Which node published a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    ThisNode,
    /// This includes a message of this node's that nobody waits for any more.
    OtherNode,
}

pub(super) struct Applier<'a> {
    store: Store,
    /// The store had every command up to this order when the applier was made.
    already_stored: Order,
    /// The order of the last write that the store was given.
    last_given: Order,
    progress: &'a Progress,
}

impl<'a> Applier<'a> {
    pub async fn new(store: Store, progress: &'a Progress) -> Result<Self> {
        let already_stored = stored_order(&store).await?;
        Ok(Self { store, already_stored, last_given: already_stored, progress })
    }

    /// Applies a message, and returns the reply to each of its commands.
    ///
    /// A command that the store refuses is refused on every node, so that error is just its reply.
    /// The call itself fails if this node could not apply the message, and has to try it again.
    pub async fn apply(
        &mut self,
        message: &IncomingMessage,
        origin: Origin,
    ) -> Result<Vec<Result<Reply>>> {
        // All writes are queued before any is awaited, so that the store commits them together.
        let mut calls = Vec::new();
        let (mut is_trim_announced, mut announced_purge) = (false, None);
        for (number, command) in (1..).zip(message::read_commands(&message.payload)?) {
            let order = Order::of_command(message.sequences.start, number);
            calls.push(match command {
                _ if order <= self.already_stored => {
                    answered(Err(Error::OutcomeUnknown("the node has started again".into())))
                }
                Err(refusal) => answered(Err(refusal)),
                // Writes are known by their effect, so that a new kind of write needs no change here.
                Ok(command) if command.request.access().effect == Effect::Write => {
                    self.queue_write(command, order).await
                }
                // Any other command says that a node is about to trim the stream, up to and including this
                // message. If it is a purge, every node is to purge its own files too.
                Ok(command) => {
                    is_trim_announced = true;
                    if let Request::Purge(purge) = command.request {
                        announced_purge = Some(purge);
                    }
                    // The trimmer only looks at whether this is an error.
                    answered(Ok(Reply::Flush(())))
                }
            });
        }
        let mut replies = Vec::with_capacity(calls.len());
        for call in calls {
            replies.push(call.await);
        }
        self.check_store(&replies).await?;

        if is_trim_announced {
            self.progress.note_trim(message.sequences.end);
            save_progress(&self.store, message.sequences.end).await?;
        }
        // The node that announced the purge does its own, as a step of its trim.
        if let Some(purge) = announced_purge.filter(|_| origin == Origin::OtherNode) {
            // If this fails, the store purges by itself when that is due.
            tokio::spawn(self.store.call(purge).into_future());
        }
        Ok(replies)
    }

    /// Puts a write in the store's queue, and returns the future of its reply.
    async fn queue_write(&mut self, command: Command, order: Order) -> Pending<Reply> {
        debug_assert!(order > self.last_given, "{order:?} follows {:?}", self.last_given);
        self.last_given = order;
        let stamp = Stamp { order: Some(order.0), ..command.stamp };
        let call = self.store.backend().call(command.request, stamp);
        // The first poll of a call queues its write. Tokio may skip a poll to be fair to other
        // tasks, and a later write could then overtake this one. `unconstrained` forbids that.
        let mut call = Box::pin(tokio::task::unconstrained(call));
        match poll!(&mut call) {
            Poll::Ready(reply) => answered(reply),
            Poll::Pending => call,
        }
    }

    /// Fails if one of the replies is an error because this node's store has stopped taking writes.
    async fn check_store(&self, replies: &[Result<Reply>]) -> Result<()> {
        let mut errors = replies.iter().filter_map(|reply| reply.as_ref().err());
        if errors.any(may_be_local_failure)
            && let Some(failure) = self.store.stats().await?.write_failure
        {
            return Err(Error::Unavailable(failure));
        }
        Ok(())
    }
}

fn answered(reply: Result<Reply>) -> Pending<Reply> {
    Box::pin(ready(reply))
}

fn may_be_local_failure(error: &Error) -> bool {
    matches!(
        error,
        Error::Io { .. } | Error::Corrupt { .. } | Error::OutcomeUnknown(_) | Error::Closed
    )
}
