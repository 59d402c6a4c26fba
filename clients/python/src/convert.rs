//! Turns replies and errors into Python's values.

use pyo3::{IntoPyObjectExt, prelude::*, types::PyBytes};
use sessiondb::{Error, Event, Session, Timestamp, Update, adk::{self, Case}, transport::{Reply}};

/// The exception that `sessiondb.errors` has for the error's kind.
pub fn raise(py: Python<'_>, error: &Error) -> PyErr {
    let exception = py
        .import("sessiondb.errors")
        .and_then(|errors| errors.call_method1("_make", (error.kind(), error.to_string())));
    exception.map_or_else(|failure| failure, PyErr::from_value)
}

/// Just the payloads of the events that a get returned.
pub fn payloads(py: Python<'_>, reply: &Reply) -> PyResult<Py<PyAny>> {
    let events = if let Reply::Get(Some(session)) = reply { &session.events[..] } else { &[] };
    events.iter().map(|event| PyBytes::new(py, event.payload())).collect::<Vec<_>>().into_py_any(py)
}

pub type Convert = fn(Python<'_>, &Reply) -> PyResult<Py<PyAny>>;

/// Sessions and events become tuples, and anything else JSON text.
pub fn reply(py: Python<'_>, reply: &Reply) -> PyResult<Py<PyAny>> {
    use Reply::*;
    match reply {
        Create(one) | Put(one) | Patch(one) | Rewind(one) | Fork(one) | SetTtl(one)
        | Get(Some(one)) => session(py, one),
        Pop(Some(one)) => event(py, one, &mut Vec::new()),
        Get(None) | Pop(None) => Ok(py.None()),
        Append(version) => version.to_string().into_py_any(py),
        List(page) => {
            let sessions =
                page.sessions.iter().map(|one| session(py, one)).collect::<PyResult<Vec<_>>>()?;
            (sessions, page.next.as_ref().map(ToString::to_string)).into_py_any(py)
        }
        SharedState(state) => state.to_json().to_python_text().into_py_any(py),
        other => {
            let mut json = Vec::new();
            other.write_json(&mut json);
            String::from_utf8_lossy(&json).into_py_any(py)
        }
    }
}

pub fn update(py: Python<'_>, update: Option<&Update>) -> PyResult<Py<PyAny>> {
    match update {
        Some(Update::Event(one)) => ("event", event(py, one, &mut Vec::new())?).into_py_any(py),
        Some(Update::Rewound(position)) => ("rewound", position).into_py_any(py),
        Some(_) => ("deleted", 0).into_py_any(py),
        None => Ok(py.None()),
    }
}

fn session(py: Python<'_>, session: &Session) -> PyResult<Py<PyAny>> {
    let Session { key, version, updated, state, events, omitted_events, expires, .. } = session;
    let mut buffer = Vec::new();
    let events =
        events.iter().map(|one| event(py, one, &mut buffer)).collect::<PyResult<Vec<_>>>()?;
    let (state, expires) = (state.to_json(), expires.map(Timestamp::seconds));
    (
        key.app(),
        key.user(),
        key.id(),
        version.to_string(),
        updated.seconds(),
        state.to_python_text(),
        events,
        omitted_events,
        expires,
    )
        .into_py_any(py)
}

/// Its position, its id, and its ADK JSON or, if it is binary, its payload and the rest as JSON.
fn event(py: Python<'_>, event: &Event, buffer: &mut Vec<u8>) -> PyResult<Py<PyAny>> {
    buffer.clear();
    let payload = event.is_binary().then(|| PyBytes::new(py, event.payload()));
    match payload {
        Some(_) => adk::write_envelope(event, Case::Snake, buffer),
        None => adk::write_event(event, Case::Snake, buffer),
    }
    let json =
        PyBytes::new(py, sessiondb::transport::python_text(&String::from_utf8_lossy(buffer)).as_bytes());
    (event.position(), event.id(), json, payload).into_py_any(py)
}
