//! The callers who wait for this node's messages. The publisher lists them, and the follower answers.

use std::collections::HashMap;

use parking_lot::Mutex;
use sessiondb::{Error, Result, transport::Reply};
use tokio::{sync::oneshot, time::Instant};

use crate::ids::{MessageId, Sequence};

/// What became of a command that came back through the stream.
pub(crate) struct Outcome {
    pub reply: Result<Reply>,
    /// The sequence that follows the command's message.
    pub next: Sequence,
}

/// One caller who waits for a message.
pub(crate) struct Waiter {
    pub queued_at: Instant,
    awaits: Awaits,
}

enum Awaits {
    /// The outcome of the caller's own command.
    Command(oneshot::Sender<Outcome>),
    /// The moment at which the node has come past the message, whatever the message holds.
    Barrier(oneshot::Sender<()>),
}

impl Waiter {
    pub fn for_command(sender: oneshot::Sender<Outcome>) -> Self {
        Self { queued_at: Instant::now(), awaits: Awaits::Command(sender) }
    }

    pub fn for_barrier(sender: oneshot::Sender<()>) -> Self {
        Self { queued_at: Instant::now(), awaits: Awaits::Barrier(sender) }
    }

    pub fn has_command(&self) -> bool {
        matches!(self.awaits, Awaits::Command(_))
    }

    pub fn has_given_up(&self) -> bool {
        match &self.awaits {
            Awaits::Command(sender) => sender.is_closed(),
            Awaits::Barrier(sender) => sender.is_closed(),
        }
    }
}

/// The waiters of each message that is on its way, in the order of the message's commands.
#[derive(Default)]
pub(crate) struct Waiters(Mutex<HashMap<MessageId, Vec<Waiter>>>);

impl Waiters {
    pub fn insert(&self, message: MessageId, waiters: Vec<Waiter>) {
        let replaced = self.0.lock().insert(message, waiters);
        debug_assert!(replaced.is_none(), "two messages have one id");
    }

    pub fn is_awaited(&self, message: MessageId) -> bool {
        self.0.lock().contains_key(&message)
    }

    /// Returns `None` for another node's message, and for one that has been forgotten.
    pub fn take(&self, message: MessageId) -> Option<Vec<Waiter>> {
        self.0.lock().remove(&message)
    }

    /// Forgets the messages whose callers have all given up.
    pub fn forget_abandoned(&self) {
        self.0.lock().retain(|_, waiters| !waiters.iter().all(Waiter::has_given_up));
    }
}

/// Answers the waiters of one message, which `next` follows in the stream.
///
/// `replies` has the reply to each command in turn, or else the reason why none was applied.
pub(crate) fn answer(waiters: Vec<Waiter>, replies: Result<Vec<Result<Reply>>>, next: Sequence) {
    let mut replies = replies.map(Vec::into_iter);
    // Sending fails if a caller has given up, and then there is nobody to tell.
    for waiter in waiters {
        match waiter.awaits {
            Awaits::Barrier(sender) => _ = sender.send(()),
            Awaits::Command(sender) => {
                let reply = match &mut replies {
                    Ok(replies) => replies.next().unwrap_or_else(|| Err(unreadable_command())),
                    Err(refusal) => Err(refusal.clone()),
                };
                _ = sender.send(Outcome { reply, next });
            }
        }
    }
    debug_assert_eq!(replies.map_or(0, Iterator::count), 0, "a reply belongs to no caller");
}

fn unreadable_command() -> Error {
    Error::Unavailable("the command could not be read back from the stream".into())
}
