//! Bounds the descriptors that guests take from an application which holds their directory.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use rustix::process::{Resource, getrlimit};
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};

use crate::process::PerProcess;

/// Guests get one in this many of the process's descriptors, for all its directories together.
const SHARE: u64 = 8;
const FEWEST_CONNECTIONS: u64 = 4;
const MOST_CONNECTIONS: u64 = 4096;
/// How long a connection may stay, at the least, while others wait.
const TURN: Duration = Duration::from_millis(50);

/// Connections past the limit wait in the kernel's queue, where they take no descriptor. Meanwhile
/// the others are closed, each after its present request, so that every guest gets a turn.
pub(super) struct GuestLimit {
    places: Arc<Semaphore>,
    somebody_waits: Notify,
}

impl GuestLimit {
    pub fn of_process() -> Arc<Self> {
        static LIMIT: LazyLock<PerProcess<GuestLimit>> = LazyLock::new(PerProcess::default);
        LIMIT.get(|| {
            let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            let count = (descriptors / SHARE).clamp(FEWEST_CONNECTIONS, MOST_CONNECTIONS);
            Self { places: Semaphore::new(count as usize).into(), somebody_waits: Notify::new() }
        })
    }

    /// Waits for a place for one more connection.
    pub async fn admit(&self) -> OwnedSemaphorePermit {
        loop {
            if self.places.available_permits() == 0 {
                self.somebody_waits.notify_waiters();
            }
            if let Ok(Ok(place)) = timeout(TURN, self.places.clone().acquire_owned()).await {
                return place;
            }
        }
    }

    /// Ends when a connection, or a call that only waits, has had its turn and another needs its place.
    pub async fn turn_ends(&self) {
        sleep(TURN).await;
        self.somebody_waits.notified().await;
    }
}
