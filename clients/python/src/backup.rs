//! A backup that stops when its caller abandons it.

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
};

use pyo3::PyResult;
use sessiondb::{
    Error, Result, Store,
    op::{self, Backend, Reply, Request, Stamp},
};

use crate::pending::{Outcome, Pending, on_thread};

/// The store that is being copied. Only the caller's `Pending` keeps it, and reads fail without it.
struct Source(Weak<Store>);

impl Source {
    fn backend(&self) -> Result<Arc<dyn Backend>> {
        self.0.upgrade().map(|store| store.backend()).ok_or(Error::Closed)
    }
}

impl Backend for Source {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> op::Pending<Reply> {
        Box::pin(async move {
            let reply = self.backend()?.call(request, stamp).await;
            // A part that arrives after the caller has left must not be written.
            self.backend().and(reply)
        })
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        let reply = self.backend()?.call_blocking(request, stamp);
        self.backend().and(reply)
    }
}

pub fn start(store: &Store, dir: PathBuf) -> PyResult<Pending> {
    let store = Arc::new(store.clone());
    let source = Store::from_backend(Source(Arc::downgrade(&store)));
    let copying = on_thread(move || source.backup(dir).map(|_| Outcome::Nothing))?;
    Ok(Pending::new(async move {
        let _kept_until_done = store;
        copying.await
    }))
}
