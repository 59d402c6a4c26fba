//! Keeps the node's [`Health`] up to date, so that asking whether the node is ready costs nothing.

use std::{sync::Arc, time::Duration};

use sessiondb::{Error, Result, op};
use tokio::time::sleep;

use crate::{
    clock::NodeClock, health::Health, local_store::LocalStore, stream::CommandStream,
    submitter::Submitter,
};

const PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct HealthCheck {
    pub stream: Arc<CommandStream>,
    pub store: Arc<LocalStore>,
    pub submitter: Arc<Submitter>,
    pub clock: Arc<NodeClock>,
    pub health: Arc<Health>,
}

impl HealthCheck {
    /// Runs for ever. A healthy node adds nothing to the stream. A node in trouble sends barriers,
    /// and the first that comes back in time ends the trouble.
    pub async fn run(self: Arc<Self>) {
        loop {
            if let Err(error) = self.stream.state().await {
                self.health.report(&error);
            }
            // After a step of the clock, the barrier shows whether the new time agrees with NATS's.
            let has_clock_stepped = self.clock.follow_lasting_step();
            if has_clock_stepped || self.check_ready().await.is_err() {
                // The publisher and the follower report what becomes of the barrier.
                _ = self.submitter.pass_barrier().await;
            }
            sleep(PAUSE).await;
        }
    }

    /// Fails, with the reason, if the node is in trouble or its store takes no writes.
    pub async fn check_ready(&self) -> Result<()> {
        if let Some(trouble) = self.health.trouble() {
            return Err(Error::Unavailable(trouble));
        }
        self.store.get()?.call(op::Ready::default()).await
    }
}
