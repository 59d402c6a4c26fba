//! A backup that stops, and removes what it has copied, when its caller abandons it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread::{self, JoinHandle},
};

use pyo3::PyResult;
use sessiondb::{Error, Result, Store, op, transport::{Backend, Reply, Request, Stamp}};
use tokio::sync::{oneshot, watch};

use crate::pending::{Outcome, Pending};

/// The store that is being copied. Its calls fail at once when the backup is abandoned.
#[derive(Clone)]
struct Source {
    store: Arc<dyn Backend>,
    is_abandoned: watch::Receiver<bool>,
}

impl Source {
    async fn read(mut self, request: Request, stamp: Stamp) -> Result<Reply> {
        tokio::select! {
            biased;
            _ = self.is_abandoned.wait_for(|is_abandoned| *is_abandoned) => Err(Error::Closed),
            reply = self.store.call(request, stamp) => reply,
        }
    }
}

impl Backend for Source {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> op::Pending<Reply> {
        Box::pin(Self::clone(&self).read(request, stamp))
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        sessiondb_net::runtime().block_on(self.clone().read(request, stamp))
    }

    fn directory(&self) -> Option<&Path> {
        self.store.directory()
    }
}

/// The thread that copies. Dropping this stops it, and waits until it has cleaned up.
struct Copying {
    is_abandoned: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Copying {
    fn drop(&mut self) {
        self.is_abandoned.send_replace(true);
        // A panic has been reported to the caller as a closed store.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub fn start(store: &Store, dir: PathBuf) -> PyResult<Pending> {
    let (is_abandoned, (sender, outcome)) = (watch::Sender::new(false), oneshot::channel());
    let source = Source { store: store.backend(), is_abandoned: is_abandoned.subscribe() };
    let copy = move || drop(sender.send(Store::from_backend(source).backup(dir)));
    let copying = Copying { is_abandoned, thread: Some(thread::Builder::new().spawn(copy)?) };
    Ok(Pending::new(async move {
        let copied = outcome.await.unwrap_or(Err(Error::Closed));
        drop(copying);
        copied.map(|_| Outcome::Nothing)
    }))
}
