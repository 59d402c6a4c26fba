//! Finishes the writes whose callers have dropped them.
//!
//! A write that the store has queued happens even if its future is dropped, and dropping cannot wait.
//! So the future is kept, and every later call waits for it before it looks at the store.

use std::{
    pin::pin,
    sync::{Mutex, MutexGuard},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Either, Shared, join_all, select},
};
use sessiondb::{Result, op::Pending};
use tokio::sync::Notify;

type Unfinished = Shared<BoxFuture<'static, ()>>;

#[derive(Debug, Default)]
pub struct CancelledWrites {
    unfinished: Mutex<Vec<Unfinished>>,
    added: Notify,
}

impl CancelledWrites {
    /// Waits until each write that has been cancelled so far has been stored or refused.
    pub async fn settle(&self) {
        let unfinished = self.lock().clone();
        if !unfinished.is_empty() {
            join_all(unfinished).await;
            self.lock().retain(|write| write.peek().is_none());
        }
    }

    /// Runs a write after those that were cancelled, and keeps it if it is cancelled too.
    pub async fn run<T: 'static>(&self, write: Pending<T>) -> Result<T> {
        self.settle().await;
        let mut running = Running { write: None, cancelled: self };
        let result = match select(running.write.insert(write), pin!(self.keep_settling())).await {
            Either::Left((result, _)) => result,
            Either::Right((never, _)) => match never {},
        };
        running.write = None;
        result
    }

    /// A write that is cancelled while the store's queue is full keeps its place in line. The writes
    /// behind it must move it along.
    async fn keep_settling(&self) -> std::convert::Infallible {
        loop {
            let added = self.added.notified();
            self.settle().await;
            added.await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Unfinished>> {
        self.unfinished.lock().expect("no holder panics")
    }
}

/// Hands its write over if it is dropped before the write has finished.
struct Running<'a, T: 'static> {
    write: Option<Pending<T>>,
    cancelled: &'a CancelledWrites,
}

impl<T> Drop for Running<'_, T> {
    fn drop(&mut self) {
        // A future that has panicked must not be polled again.
        if let Some(write) = self.write.take().filter(|_| !std::thread::panicking()) {
            self.cancelled.lock().push(write.map(drop).boxed().shared());
            self.cancelled.added.notify_waiters();
        }
    }
}
