//! Keeps the node's knowledge of whether it can take writes fresh, so that asking costs nothing.

use std::time::Duration;

use sessiondb::{Error, Result, op};
use tokio::time::{Instant, sleep};

use crate::{REQUEST_TIME, node::Shared};

const PAUSE: Duration = Duration::from_millis(500);

impl Shared {
    /// Fails, with the reason, unless the node's last message came through and nothing has failed since.
    pub async fn check_ready(&self) -> Result<()> {
        self.progress.trouble().map_or(Ok(()), |trouble| Err(Error::Unavailable(trouble)))?;
        self.local()?.call(op::Ready {}).await
    }

    /// A node that is well adds nothing to the stream. One in trouble sends empty messages, and the
    /// first that comes through in time ends the trouble.
    pub async fn watch_health(&self) {
        loop {
            if let Err(error) = self.cluster.state().await {
                self.progress.report(&error);
            }
            if self.clock.review() || self.check_ready().await.is_err() {
                // What becomes of the message is reported where that is found out.
                let _ = self.barrier(Instant::now() + REQUEST_TIME).await;
            }
            sleep(PAUSE).await;
        }
    }
}
