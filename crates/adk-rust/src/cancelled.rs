//! Finishes the writes whose callers have dropped them.
//!
//! A write that the store has queued happens even if its future is dropped, and `drop` cannot wait for
//! that. So the future is kept, and every later call waits for it before it uses the store.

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

/// A cancelled write, which several later calls can wait for at once.
type UnfinishedWrite = Shared<BoxFuture<'static, ()>>;

#[derive(Debug, Default)]
pub struct CancelledWrites {
    unfinished: Mutex<Vec<UnfinishedWrite>>,
    added: Notify,
}

impl CancelledWrites {
    /// Waits until each write that has been cancelled so far has been stored or refused.
    pub async fn finish_all(&self) {
        let unfinished = self.lock().clone();
        if !unfinished.is_empty() {
            join_all(unfinished).await;
            self.lock().retain(|write| write.peek().is_none());
        }
    }

    /// Runs a write after those that were cancelled, and keeps it if it is cancelled too.
    pub async fn run<T: 'static>(&self, write: Pending<T>) -> Result<T> {
        self.finish_all().await;
        let mut running = RunningWrite { write: None, cancelled: self };
        let result = match select(running.write.insert(write), pin!(self.keep_finishing())).await {
            Either::Left((result, _)) => result,
            Either::Right((never, _)) => match never {},
        };
        running.write = None;
        result
    }

    /// Finishes the writes that are cancelled while another one runs. It never returns.
    ///
    /// A write that is cancelled while it waits for room in the store's queue keeps its place in
    /// line. If nothing polled it, the writes behind it would wait for ever.
    async fn keep_finishing(&self) -> std::convert::Infallible {
        loop {
            let added = self.added.notified();
            self.finish_all().await;
            added.await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<UnfinishedWrite>> {
        self.unfinished.lock().expect("nothing panics while it holds the lock")
    }
}

/// Adds its write to the cancelled ones if it is dropped before the write has finished.
struct RunningWrite<'a, T: 'static> {
    write: Option<Pending<T>>,
    cancelled: &'a CancelledWrites,
}

impl<T> Drop for RunningWrite<'_, T> {
    fn drop(&mut self) {
        // A future that has panicked must not be polled again.
        if let Some(write) = self.write.take().filter(|_| !std::thread::panicking()) {
            self.cancelled.lock().push(write.map(drop).boxed().shared());
            self.cancelled.added.notify_waiters();
        }
    }
}
