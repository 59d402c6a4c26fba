//! Gives Python the pages of the change feed.

use std::sync::Arc;

use pyo3::{IntoPyObjectExt, prelude::*};
use sessiondb::{FeedAction, FeedChange, transport::python_text};
use tokio::sync::Mutex;

use crate::{
    pending::{Output, Pending},
    replies::RawEvent,
};

/// A reader of the change feed.
#[pyclass(frozen, module = "sessiondb._native")]
pub struct Feed(Arc<Mutex<sessiondb::Feed>>);

impl From<sessiondb::Feed> for Feed {
    fn from(feed: sessiondb::Feed) -> Self {
        Self(Arc::new(Mutex::new(feed)))
    }
}

#[pymethods]
impl Feed {
    /// Starts to read the next changes, which are none only at the end.
    fn next_page(&self) -> Pending {
        let feed = self.0.clone();
        Pending::new(async move { feed.lock().await.next_page().await })
    }
}

/// Each change becomes its JSON without its event, and that event or `None`.
impl Output for Vec<FeedChange> {
    fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let mut buffer = Vec::new();
        let to_python = |change: &FeedChange| {
            buffer.clear();
            change.write_json_without_event(&mut buffer);
            let json = python_text(&String::from_utf8_lossy(&buffer)).into_py_any(py)?;
            Ok(match &change.action {
                FeedAction::Append { event, .. } => {
                    (json, Some(RawEvent::new(py, event, &mut buffer)?))
                }
                _ => (json, None),
            })
        };
        self.iter().map(to_python).collect::<PyResult<Vec<_>>>()?.into_py_any(py)
    }
}
