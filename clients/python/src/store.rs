//! The store, as Python's `sessiondb._native.Store`.

use std::{ffi::OsString, path::PathBuf, sync::Arc, thread};

use pyo3::{IntoPyObjectExt, prelude::*};
use sessiondb::disk::MemoryDisk;
use sessiondb::{
    Durability, Error, Options, SessionKey, Version,
    transport::{Effect, Stamp},
};
use sessiondb_langgraph::Caller;
use sessiondb_net::Connect;
use sessiondb_search::with_search;
use tokio::sync::oneshot;

use crate::{
    backup,
    errors::OrRaise,
    feed::Feed,
    follow::Follow,
    pending::{Output, Pending},
    replies::ReplyForm,
    request::{Request, Work, Writes},
    warnings,
};

/// An open store: an engine in this process, or a client of another process.
#[pyclass(frozen, module = "sessiondb._native")]
pub struct Store(sessiondb::Store);

#[pymethods]
impl Store {
    /// Starts to open a directory or to connect to a server. With no location, the store is in memory.
    #[staticmethod]
    #[pyo3(signature = (location, *, buffered, memory_bytes, token, ca_file))]
    fn open(
        location: Option<OsString>,
        buffered: bool,
        memory_bytes: Option<usize>,
        token: Option<String>,
        ca_file: Option<PathBuf>,
    ) -> PyResult<Pending> {
        warnings::start_keeping();
        let durability = if buffered { Durability::Buffered } else { Durability::Synced };
        let mut options = Options::new().durability(durability);
        if let Some(memory_bytes) = memory_bytes {
            options = options.memory_bytes(memory_bytes);
        }
        let mut connect = Connect::new().options(options);
        if let Some(token) = token {
            connect = connect.token(token);
        }
        if let Some(ca_file) = ca_file {
            connect = connect.ca_file(ca_file);
        }
        // Opening blocks. It has a thread of its own so that the caller can stop waiting for it.
        let (sender, receiver) = oneshot::channel();
        thread::Builder::new().spawn(move || {
            let opened = match location {
                Some(location) => connect.open(location),
                None => with_search(Options::new()).open_on(MemoryDisk::default()),
            };
            // If the caller has stopped waiting, the store is dropped here.
            let _ = sender.send(opened);
        })?;
        Ok(Pending::new(async { receiver.await.unwrap_or(Err(Error::Closed)) }))
    }

    /// Whether this process runs the engine at present.
    fn runs_engine(&self) -> bool {
        self.0.backend().runs_engine()
    }

    /// Whether `run` would wait neither for another process nor for work on the whole store.
    fn is_quick(&self, request: &Request) -> bool {
        use sessiondb::transport::Request::{Close, Compact, GetStats, Purge, Search, Verify};
        let works_on_whole_store = matches!(
            request.0,
            Work::Operation(
                Close(_) | Compact(_) | GetStats(_) | Purge(_) | Search(_) | Verify(_),
                _
            )
        );
        !works_on_whole_store && self.runs_engine()
    }

    /// Serves a request on this thread, and returns its result. Nothing can interrupt it.
    fn run(&self, py: Python<'_>, request: &Request) -> PyResult<Py<PyAny>> {
        match &request.0 {
            Work::Operation(request, form) => {
                let reply =
                    py.detach(|| self.0.backend().call_blocking(request.clone(), Stamp::default()));
                form.convert(py, &reply.or_raise(py)?)
            }
            Work::Steps(_, steps) => {
                py.detach(|| Caller::block_on(self.0.clone(), steps)).or_raise(py)?.to_python(py)
            }
        }
    }

    /// Returns a call that serves the request. The call begins when it is first polled.
    fn start(&self, request: &Request) -> Pending {
        match &request.0 {
            Work::Operation(request, form) => {
                let (backend, request, form) = (self.0.backend(), request.clone(), *form);
                let is_write = request.access().effect == Effect::Write;
                let call = async move {
                    let reply = backend.call(request, Stamp::default()).await?;
                    Ok(Arc::new(ReplyInForm { reply, form }) as Arc<dyn Output>)
                };
                Pending::of_any(Box::pin(call), is_write)
            }
            Work::Steps(writes, steps) => {
                Pending::of_any(steps(Caller::new(self.0.clone())), *writes == Writes::Yes)
            }
        }
    }

    /// Follows a session from just after a position, which was read at `version` if that is given.
    fn follow(
        &self,
        py: Python<'_>,
        app: &str,
        user: &str,
        id: &str,
        position: u64,
        version: Option<&str>,
    ) -> PyResult<Follow> {
        let version = version.map(str::parse::<Version>).transpose().or_raise(py)?;
        let incarnation = version.map(|version| version.incarnation);
        let follow = self.0.follow(&SessionKey::new(app, user, id), position);
        Ok(follow.of_incarnation(incarnation).into())
    }

    /// Reads the change feed.
    fn changes(
        &self,
        py: Python<'_>,
        app: Option<&str>,
        after: Option<&str>,
        consumer: Option<&str>,
        follow: bool,
    ) -> PyResult<Feed> {
        let after = after.map(str::parse).transpose().or_raise(py)?;
        let feed = self.0.changes().app(app).after(after).consumer(consumer);
        Ok(if follow { feed.follow() } else { feed }.into())
    }

    /// Starts to copy the store into a new directory.
    fn backup(&self, directory: PathBuf) -> PyResult<Pending> {
        backup::start(&self.0, directory)
    }
}

impl Output for sessiondb::Store {
    fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Store(self.clone()).into_py_any(py)
    }
}

/// A reply, and the form in which its request asked for it.
struct ReplyInForm {
    reply: sessiondb::transport::Reply,
    form: ReplyForm,
}

impl Output for ReplyInForm {
    fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.form.convert(py, &self.reply)
    }
}
