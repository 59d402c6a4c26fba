//! Turns the store's replies into Python values.
//!
//! Sessions and events are *raw*: their state and fields stay JSON text, because each adapter has its
//! own fastest way to decode them. The fields of the raw classes are Python objects in a frozen
//! class, which Python reads directly, without a call into this module.

use std::borrow::Cow;

use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBytes, PyFloat, PyInt, PyList, PyString},
};
use sessiondb::{
    Event, Hit, Page, Session, Timestamp,
    adk::{self, Case},
    transport::Reply,
};

/// A stored event whose JSON has not been decoded.
#[pyclass(frozen, get_all, module = "sessiondb._native")]
pub struct RawEvent {
    position: Py<PyInt>,
    id: Py<PyString>,
    /// The event in ADK's JSON. For a binary event, this has everything but the payload.
    json: Py<PyBytes>,
    /// The bytes of a binary event, or `None`.
    payload: Py<PyAny>,
}

impl RawEvent {
    /// `buffer` is scratch space, which a caller with many events can reuse.
    pub fn new(py: Python<'_>, event: &Event, buffer: &mut Vec<u8>) -> PyResult<Self> {
        Ok(Self {
            position: event.position().into_pyobject(py)?.unbind(),
            id: PyString::new(py, event.id()).unbind(),
            json: PyBytes::new(py, python_json(event, buffer).as_bytes()).unbind(),
            payload: event
                .is_binary()
                .then(|| PyBytes::new(py, event.payload()))
                .into_py_any(py)?,
        })
    }
}

/// An event in ADK's JSON as Python reads it, without the payload of a binary event.
pub fn python_json<'a>(event: &Event, buffer: &'a mut Vec<u8>) -> Cow<'a, str> {
    buffer.clear();
    if event.is_binary() {
        adk::write_envelope(event, Case::Snake, buffer);
    } else {
        adk::write_event(event, Case::Snake, buffer);
    }
    // Only a forged file has an event that is not UTF-8. With no text, decoding it fails.
    sessiondb::transport::python_text(str::from_utf8(buffer).unwrap_or_default())
}

/// A session whose state and events have not been decoded.
#[pyclass(frozen, module = "sessiondb._native")]
pub struct RawSession {
    #[pyo3(get)]
    app: Py<PyString>,
    #[pyo3(get)]
    user: Py<PyString>,
    #[pyo3(get)]
    id: Py<PyString>,
    #[pyo3(get)]
    version: Py<PyString>,
    #[pyo3(get)]
    updated: Py<PyFloat>,
    #[pyo3(get)]
    state_json: Py<PyString>,
    #[pyo3(get)]
    omitted_events: Py<PyInt>,
    #[pyo3(get)]
    expires: Option<f64>,
    pub stored_events: Vec<Event>,
    raw_events: PyOnceLock<Py<PyList>>,
}

#[pymethods]
impl RawSession {
    /// A list of `RawEvent`. It is made when it is first asked for, since ADK's adapter has no use for it.
    #[getter]
    fn events(&self, py: Python<'_>) -> PyResult<&Py<PyList>> {
        self.raw_events.get_or_try_init(py, || {
            let mut buffer = Vec::new();
            let raw = self.stored_events.iter().map(|event| RawEvent::new(py, event, &mut buffer));
            Ok(PyList::new(py, raw.collect::<PyResult<Vec<_>>>()?)?.unbind())
        })
    }
}

impl RawSession {
    fn new(py: Python<'_>, session: &Session) -> PyResult<Self> {
        Ok(Self {
            app: PyString::new(py, session.key.app()).unbind(),
            user: PyString::new(py, session.key.user()).unbind(),
            id: PyString::new(py, session.key.id()).unbind(),
            version: PyString::new(py, &session.version.to_string()).unbind(),
            updated: PyFloat::new(py, session.updated.seconds()).unbind(),
            state_json: PyString::new(py, &session.state.to_json().to_python_text()).unbind(),
            stored_events: session.events.clone(),
            raw_events: PyOnceLock::new(),
            omitted_events: session.omitted_events.into_pyobject(py)?.unbind(),
            expires: session.expires.map(Timestamp::seconds),
        })
    }
}

/// Part or all of a list of sessions.
#[pyclass(frozen, get_all, module = "sessiondb._native")]
pub struct RawPage {
    /// A list of `RawSession`.
    sessions: Py<PyList>,
    /// The cursor of the next page, if there is one.
    next: Option<String>,
}

impl RawPage {
    fn new(py: Python<'_>, page: &Page) -> PyResult<Self> {
        let sessions = page.sessions.iter().map(|session| RawSession::new(py, session));
        let sessions = sessions.collect::<PyResult<Vec<_>>>()?;
        Ok(Self {
            sessions: PyList::new(py, sessions)?.unbind(),
            next: page.next.as_ref().map(ToString::to_string),
        })
    }
}

/// A hit of a search, whose event has not been decoded.
#[pyclass(frozen, get_all, module = "sessiondb._native")]
pub struct RawHit {
    app: String,
    user: String,
    id: String,
    author: String,
    snippet: String,
    snippet_parts: Vec<String>,
    event: Py<RawEvent>,
}

impl RawHit {
    fn new(py: Python<'_>, Hit { key, event, author, snippet }: &Hit) -> PyResult<Self> {
        Ok(Self {
            app: key.app().into(),
            user: key.user().into(),
            id: key.id().into(),
            author: author.clone(),
            snippet: snippet.to_string(),
            snippet_parts: snippet.parts.clone(),
            event: Py::new(py, RawEvent::new(py, event, &mut Vec::new())?)?,
        })
    }
}

/// How much of a reply Python is given.
#[derive(Clone, Copy)]
pub enum ReplyForm {
    /// All of it.
    Whole,
    /// Only a list of the payloads of the events that a get returned.
    Payloads,
}

impl ReplyForm {
    pub fn convert(self, py: Python<'_>, reply: &Reply) -> PyResult<Py<PyAny>> {
        match self {
            Self::Whole => whole(py, reply),
            Self::Payloads => payloads(py, reply),
        }
    }
}

fn whole(py: Python<'_>, reply: &Reply) -> PyResult<Py<PyAny>> {
    match reply {
        Reply::Create(session)
        | Reply::Put(session)
        | Reply::Patch(session)
        | Reply::Rewind(session)
        | Reply::Fork(session)
        | Reply::Rewrite(session)
        | Reply::SetTtl(session)
        | Reply::Get(Some(session)) => RawSession::new(py, session)?.into_py_any(py),
        Reply::Pop(Some(event)) => RawEvent::new(py, event, &mut Vec::new())?.into_py_any(py),
        Reply::Get(None) | Reply::Pop(None) | Reply::Flush(()) | Reply::Close(()) => Ok(py.None()),
        Reply::Append(version) => version.to_string().into_py_any(py),
        Reply::Delete(existed) => existed.into_py_any(py),
        Reply::EraseUser(session_count) => session_count.into_py_any(py),
        Reply::List(page) => RawPage::new(py, page)?.into_py_any(py),
        Reply::Search(page) => {
            let hits = page.hits.iter().map(|hit| RawHit::new(py, hit));
            (hits.collect::<PyResult<Vec<_>>>()?, page.next).into_py_any(py)
        }
        Reply::SharedState(state) => state.to_json().to_python_text().into_py_any(py),
        other => through_json(py, other),
    }
}

/// Converts a reply to what `json.loads` makes of its JSON. This works for any operation.
fn through_json(py: Python<'_>, reply: &Reply) -> PyResult<Py<PyAny>> {
    static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let mut json = Vec::new();
    reply.write_json(&mut json);
    let value = LOADS.import(py, "json", "loads")?.call1((String::from_utf8_lossy(&json),))?;
    Ok(value.unbind())
}

fn payloads(py: Python<'_>, reply: &Reply) -> PyResult<Py<PyAny>> {
    let events = if let Reply::Get(Some(session)) = reply { &session.events[..] } else { &[] };
    let payloads = events.iter().map(|event| PyBytes::new(py, event.payload()));
    PyList::new(py, payloads)?.into_py_any(py)
}
