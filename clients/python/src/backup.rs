//! A backup that stops, and removes what it has copied, when its caller abandons it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread::{self, JoinHandle},
};

use pyo3::PyResult;
use sessiondb::{
    Error, Result, Store, op,
    transport::{Backend, Reply, Request, Stamp},
};
use tokio::sync::{oneshot, watch};

use crate::pending::Pending;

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
struct CopyThread {
    is_abandoned: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for CopyThread {
    fn drop(&mut self) {
        self.is_abandoned.send_replace(true);
        if let Some(thread) = self.thread.take() {
            // If the thread panicked, the caller is given `Error::Closed`.
            let _ = thread.join();
        }
    }
}

/// Starts to copy `store` into `directory`, on a thread of its own.
pub fn start(store: &Store, directory: PathBuf) -> PyResult<Pending> {
    let is_abandoned = watch::Sender::new(false);
    let source = Source { store: store.backend(), is_abandoned: is_abandoned.subscribe() };
    let (sender, receiver) = oneshot::channel();
    let thread = thread::Builder::new().spawn(move || {
        // Sending fails if the backup has been abandoned, and then nobody wants the result.
        let _ = sender.send(Store::from_backend(source).backup(directory));
    })?;
    let copy_thread = CopyThread { is_abandoned, thread: Some(thread) };
    Ok(Pending::new(async move {
        let copied = receiver.await.unwrap_or(Err(Error::Closed));
        // The call owns the thread up to here, so dropping the call stops the copy.
        drop(copy_thread);
        copied.map(|_| ())
    }))
}
