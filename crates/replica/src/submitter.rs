//! Sends one command or barrier through the stream, and waits until it has come back to this node.

use std::sync::Arc;

use sessiondb::{
    Error, Result, Timestamp,
    transport::{Request, Stamp},
};
use tokio::time::{Instant, timeout_at};

use crate::{
    health::Health,
    message::Command,
    publisher::{Queue, max_command_bytes},
    settings::{REQUEST_TIME, request_time_for},
    stream::CommandStream,
    waiters::Outcome,
};

pub(crate) struct Submitter {
    pub queue: Arc<Queue>,
    pub stream: Arc<CommandStream>,
    pub health: Arc<Health>,
    /// Gives the time that a command carries.
    pub command_clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
}

impl Submitter {
    /// Sends a request through the stream, and waits until this node has applied it.
    pub async fn submit(&self, request: Request, stamp: Stamp) -> Result<Outcome> {
        let command = self.encode(request, stamp)?;
        let deadline = Instant::now() + request_time_for(command.len());
        // During trouble a barrier goes first. If it fails, the command has not been sent, so the
        // caller learns that nothing was stored, and not just that the outcome is unknown.
        if self.health.trouble().is_some() {
            self.pass_barrier_by(deadline).await?;
        }
        let queued = timeout_at(deadline, self.queue.push_command(command)).await;
        let outcome = queued.map_err(|_| self.health.unavailable())??;
        match timeout_at(deadline, outcome).await {
            Ok(Ok(outcome)) => Ok(outcome),
            _ => Err(self.health.outcome_unknown()),
        }
    }

    /// Waits until this node has applied every write that any node acknowledged before now.
    ///
    /// A barrier goes through the stream as a command does. Asking JetStream where the stream ends
    /// would not do: a leader that has been cut off from the others still answers, with an old end.
    pub async fn pass_barrier(&self) -> Result<()> {
        self.pass_barrier_by(Instant::now() + REQUEST_TIME).await
    }

    async fn pass_barrier_by(&self, deadline: Instant) -> Result<()> {
        if let Ok(Ok(passed)) = timeout_at(deadline, self.queue.push_barrier()).await
            && let Ok(Ok(())) = timeout_at(deadline, passed).await
        {
            return Ok(());
        }
        Err(self.health.unavailable())
    }

    /// Refuses a request only for its size. Every other check is made when the command is applied.
    fn encode(&self, request: Request, mut stamp: Stamp) -> Result<Vec<u8>> {
        // JetStream can forget the id of a message that has been trimmed, and then store a late
        // copy of it. With a request id, the store applies the command only once all the same.
        stamp.request_id.get_or_insert_with(|| uuid::Uuid::new_v4().as_u128());
        if let Request::Append(append) = &request {
            sessiondb::transport::check_append_size(append)?;
        }
        let command = Command::encode(&request, stamp, (self.command_clock)());
        let max_bytes = max_command_bytes(&self.stream);
        if command.len() > max_bytes {
            return Err(Error::InvalidInput(format!(
                "a request to a cluster has at most {max_bytes} bytes"
            )));
        }
        Ok(command)
    }
}
