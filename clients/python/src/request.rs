//! Builds the store's requests from Python values.

use std::sync::Arc;

use pyo3::{exceptions::PyTypeError, prelude::*, types::PyBytes};
use sessiondb::{Event, Result, SessionKey, State, adk, op, transport};
use sessiondb_langgraph::Caller;

use crate::{errors::OrRaise, pending::Output, replies::ReplyForm};

/// Python's `sessiondb._encoding.EncodedEvent`.
#[derive(FromPyObject)]
struct EncodedEvent<'py> {
    json: Bound<'py, PyBytes>,
    /// The state delta, if it is not part of `json`.
    state_delta_json: Option<String>,
    /// The bytes of a binary event.
    payload: Option<Bound<'py, PyBytes>>,
}

impl EncodedEvent<'_> {
    fn parse(&self) -> Result<Event> {
        let mut event = adk::parse_event(&String::from_utf8_lossy(self.json.as_bytes()))?;
        if let Some(delta) = &self.state_delta_json {
            event = event.with_state_delta(&State::parse(delta)?);
        }
        if let Some(payload) = &self.payload {
            event = event.with_binary_payload(payload.as_bytes());
        }
        Ok(event)
    }
}

fn parse_events(events: &[EncodedEvent<'_>]) -> Result<Vec<Event>> {
    events.iter().map(EncodedEvent::parse).collect()
}

/// Something for the store to do.
#[pyclass(frozen, generic, module = "sessiondb._native")]
pub struct Request(pub Work);

pub enum Work {
    /// One operation, and the form in which Python wants its reply.
    Operation(transport::Request, ReplyForm),
    /// Any number of operations, which Rust code makes.
    Steps(Writes, Box<dyn Fn(Caller) -> op::Pending<Arc<dyn Output>> + Send + Sync>),
}

/// Whether some steps are a write, which a cancellation must wait for.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    Yes,
    No,
}

impl Request {
    pub fn of_steps<F>(writes: Writes, steps: impl Fn(Caller) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Arc<dyn Output>>> + Send + 'static,
    {
        Self(Work::Steps(writes, Box::new(move |caller| Box::pin(steps(caller)))))
    }
}

#[pymethods]
impl Request {
    /// Builds a request for any operation, from its name and the JSON that the server takes.
    /// The events of an append or a put are given in `events`, and not in the JSON.
    #[new]
    fn new(
        py: Python<'_>,
        name: &str,
        json: &str,
        events: Option<Vec<EncodedEvent<'_>>>,
    ) -> PyResult<Self> {
        let mut request = transport::Request::from_json(name, json).or_raise(py)?;
        if let Some(events) = events
            && let Some(request_events) = request.events_mut()
        {
            *request_events = parse_events(&events).or_raise(py)?;
        }
        Ok(Self(Work::Operation(request, ReplyForm::Whole)))
    }

    /// Builds an append directly, which is faster than writing its fields as JSON and parsing them.
    #[staticmethod]
    fn append(
        py: Python<'_>,
        app: &str,
        user: &str,
        id: &str,
        events: Vec<EncodedEvent<'_>>,
        expected: Option<&str>,
        create_if_missing: bool,
    ) -> PyResult<Self> {
        let events = parse_events(&events).or_raise(py)?;
        let mut append = op::Append::new(SessionKey::new(app, user, id), events);
        append.expected = expected.map(str::parse).transpose().or_raise(py)?;
        append.create_if_missing = create_if_missing;
        Ok(Self(Work::Operation(append.into(), ReplyForm::Whole)))
    }

    /// Returns this get, changed so that its result is only a list of its events' payloads.
    fn only_payloads(&self) -> PyResult<Self> {
        match &self.0 {
            Work::Operation(request, _) => {
                Ok(Self(Work::Operation(request.clone(), ReplyForm::Payloads)))
            }
            Work::Steps(..) => Err(PyTypeError::new_err("the request is not a get")),
        }
    }
}
