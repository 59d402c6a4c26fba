//! Builds the store's requests from Python values.

use pyo3::{prelude::*, types::PyBytes};
use sessiondb::{Event, Result, SessionKey, State, adk, op};

use crate::{errors::OrRaise, replies::ReplyForm};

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

/// A request for the store, and the form in which Python wants its reply.
#[pyclass(frozen, generic, module = "sessiondb._native")]
pub struct Request {
    pub request: sessiondb::transport::Request,
    pub reply_form: ReplyForm,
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
        let mut request = sessiondb::transport::Request::from_json(name, json).or_raise(py)?;
        if let Some(events) = events
            && let Some(request_events) = request.events_mut()
        {
            *request_events = parse_events(&events).or_raise(py)?;
        }
        Ok(Self { request, reply_form: ReplyForm::Whole })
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
        Ok(Self { request: append.into(), reply_form: ReplyForm::Whole })
    }

    /// Returns this get, changed so that its result is only a list of its events' payloads.
    fn only_payloads(&self) -> Self {
        Self { request: self.request.clone(), reply_form: ReplyForm::Payloads }
    }
}
