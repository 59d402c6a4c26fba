//! The store, and the requests that it takes.

use std::{ffi::OsString, path::PathBuf, sync::Arc};

use pyo3::prelude::*;
use sessiondb::{Durability, Event, Result, SessionKey, State, Version, adk, op, transport::{Effect, Stamp}};
use sessiondb_net::Connect;

use crate::{
    backup,
    convert::{self, raise},
    pending::{Outcome, Pending, on_thread},
};

type Key = (String, String, String);

fn session_key((app, user, id): &Key) -> SessionKey {
    SessionKey::new(app, user, id)
}

#[pyclass(frozen, module = "sessiondb._native")]
pub struct Request(sessiondb::transport::Request, convert::Convert);

#[pymethods]
impl Request {
    /// Any operation, from the JSON that the server takes. `events` are those of an append or a
    /// put: each is its JSON, its state delta if that comes apart, and its payload if it is binary.
    #[new]
    #[pyo3(signature = (name, json, events=None))]
    fn new(
        py: Python<'_>,
        name: &str,
        json: &str,
        events: Option<Vec<EventParts<'_>>>,
    ) -> PyResult<Self> {
        let build = || {
            let mut request = sessiondb::transport::Request::from_json(name, json)?;
            let events = events.iter().flatten().map(event).collect::<Result<Vec<_>>>()?;
            if let Some(own) = request.events_mut() {
                *own = events;
            }
            Ok(Self(request, convert::reply))
        };
        build().map_err(|error| raise(py, &error))
    }

    /// This get, with just its events' payloads as its result.
    fn for_payloads(&self) -> Self {
        Self(self.0.clone(), convert::payloads)
    }

    /// An append, without the cost of JSON around its events.
    #[staticmethod]
    fn append(
        py: Python<'_>,
        key: Key,
        events: Vec<EventParts<'_>>,
        expected: &str,
    ) -> PyResult<Self> {
        let build = || {
            let (events, expected) =
                (events.iter().map(event).collect::<Result<_>>()?, Some(expected.parse()?));
            Ok(Self(
                op::Append { key: session_key(&key), events, expected, create_if_missing: false }
                    .into(),
                convert::reply,
            ))
        };
        build().map_err(|error| raise(py, &error))
    }
}

type Bytes<'py> = Bound<'py, pyo3::types::PyBytes>;
type EventParts<'py> = (Bytes<'py>, Option<String>, Option<Bytes<'py>>);

fn event((json, delta, payload): &EventParts<'_>) -> Result<Event> {
    let mut event = adk::parse_event(&String::from_utf8_lossy(json.as_bytes()))?;
    if let Some(delta) = delta {
        event = event.with_state_delta(&State::parse(delta)?);
    }
    Ok(payload
        .as_ref()
        .map(|payload| event.with_binary_payload(payload.as_bytes()))
        .unwrap_or(event))
}

#[pyclass(frozen, module = "sessiondb._native")]
pub struct Store(pub sessiondb::Store);

#[pymethods]
impl Store {
    /// Opens a directory or connects to a server. With no location, the store is in memory.
    #[staticmethod]
    fn open(
        location: Option<OsString>,
        buffered: bool,
        token: Option<String>,
        ca_file: Option<PathBuf>,
    ) -> PyResult<Pending> {
        let mut connect = Connect::new().durability(if buffered {
            Durability::Buffered
        } else {
            Durability::Synced
        });
        if let Some(token) = token {
            connect = connect.token(token);
        }
        if let Some(ca_file) = ca_file {
            connect = connect.ca_file(ca_file);
        }
        let open = || {
            let store = location
                .map_or_else(sessiondb::Store::in_memory, |location| connect.open(location));
            store.map(Outcome::Opened)
        };
        Ok(Pending::new(on_thread(open)?))
    }

    /// Whether this process runs the engine at present.
    fn runs_engine(&self) -> bool {
        self.0.backend().runs_engine()
    }

    /// Whether `run` would wait neither for another process nor for work on the whole store.
    fn is_quick(&self, request: &Request) -> bool {
        use sessiondb::transport::Request::{Close, Compact, GetStats, Purge, Verify};
        !matches!(request.0, Close(_) | Compact(_) | GetStats(_) | Purge(_) | Verify(_))
            && self.runs_engine()
    }

    /// Serves a request on this thread. Nothing can interrupt it.
    fn run(&self, py: Python<'_>, request: &Request) -> PyResult<Py<PyAny>> {
        let reply =
            py.detach(|| self.0.backend().call_blocking(request.0.clone(), Stamp::default()));
        request.1(py, &reply.map_err(|error| raise(py, &error))?)
    }

    fn start(&self, request: &Request) -> Pending {
        let (backend, convert, request) = (self.0.backend(), request.1, request.0.clone());
        let is_write = request.access().effect == Effect::Write;
        Pending::new(async move {
            Ok(Outcome::Reply(backend.call(request, Stamp::default()).await?, convert))
        })
        .writing(is_write)
    }

    fn follow(
        &self,
        py: Python<'_>,
        key: Key,
        position: u64,
        version: Option<&str>,
    ) -> PyResult<Follow> {
        let version =
            version.map(str::parse::<Version>).transpose().map_err(|error| raise(py, &error))?;
        let follow = self
            .0
            .follow(&session_key(&key), position)
            .of_incarnation(version.map(|version| version.incarnation));
        Ok(Follow(Arc::new(follow.into())))
    }

    fn backup(&self, dir: PathBuf) -> PyResult<Pending> {
        backup::start(&self.0, dir)
    }
}

#[pyclass(frozen, module = "sessiondb._native")]
pub struct Follow(Arc<tokio::sync::Mutex<sessiondb::Follow>>);

#[pymethods]
impl Follow {
    fn next(&self) -> Pending {
        let follow = self.0.clone();
        Pending::new(async move { follow.lock().await.next().await.map(Outcome::Update) })
    }
}
