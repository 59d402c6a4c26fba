//! Limits the connections of guests, so that they cannot use up the file descriptors of the
//! application that holds their directory.

use std::{sync::Arc, time::Duration};

use rustix::process::{Resource, getrlimit};
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};

use crate::per_process::PerProcess;

/// Guests get one in this many of the process's descriptors, for all its directories together.
const DESCRIPTOR_SHARE: u64 = 8;
const FEWEST_CONNECTIONS: u64 = 4;
const MOST_CONNECTIONS: u64 = 4096;
/// A connection stays open for at least this long, even if others are waiting.
const TURN: Duration = Duration::from_millis(50);

/// Connections past the limit wait in the kernel's queue, where they take no descriptor. Meanwhile
/// the others are closed, each after its present request, so that every guest gets a turn.
pub(super) struct GuestLimit {
    permits: Arc<Semaphore>,
    somebody_waits: Notify,
}

impl GuestLimit {
    pub fn of_process() -> Arc<Self> {
        static LIMIT: PerProcess<GuestLimit> = PerProcess::new();
        LIMIT.get_or_make(|| {
            let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            let count =
                (descriptors / DESCRIPTOR_SHARE).clamp(FEWEST_CONNECTIONS, MOST_CONNECTIONS);
            Self { permits: Semaphore::new(count as usize).into(), somebody_waits: Notify::new() }
        })
    }

    /// Waits until there is room for one more connection, and asks the open ones to make that room.
    pub async fn admit(&self) -> OwnedSemaphorePermit {
        loop {
            if self.permits.available_permits() == 0 {
                self.somebody_waits.notify_waiters();
            }
            if let Ok(Ok(permit)) = timeout(TURN, self.permits.clone().acquire_owned()).await {
                return permit;
            }
        }
    }

    /// Completes when a whole turn has passed and another connection is waiting.
    pub async fn turn_ends(&self) {
        sleep(TURN).await;
        self.somebody_waits.notified().await;
    }
}
