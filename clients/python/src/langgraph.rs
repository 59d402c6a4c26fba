//! The requests of LangGraph's saver. `sessiondb_langgraph` does the work, and this only converts values.

use std::sync::Arc;

use bytes::Bytes;
use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    types::{PyBytes, PyTuple},
};
use sessiondb::{Result, Timestamp};
use sessiondb_langgraph::{
    self as langgraph, App, Checkpoint, DeltaHistory, Found, NewChannel, NewCheckpoint, PutOutcome,
    Query, Serialized, Thread, Write, WriteBatch,
};

use crate::{
    pending::Output,
    request::{Request, Writes},
};

/// What LangGraph's serializer makes of a value: the name of a format, and the bytes.
type PySerialized<'py> = (String, Bound<'py, PyAny>);

fn from_python((format, data): PySerialized<'_>) -> PyResult<Serialized> {
    // The serializer returns a `bytearray` as it is.
    let bytes = data.extract::<std::borrow::Cow<'_, [u8]>>()?.into_owned().into();
    Ok(Serialized { format, bytes })
}

fn pair<'py>(py: Python<'py>, format: &str, bytes: &Bytes) -> PyResult<Bound<'py, PyTuple>> {
    (format, PyBytes::new(py, bytes)).into_pyobject(py)
}

fn to_python<'py>(py: Python<'py>, value: &Serialized) -> PyResult<Bound<'py, PyTuple>> {
    pair(py, &value.format, &value.bytes)
}

/// Each write as LangGraph's `PendingWrite`, with its value still serialized.
fn writes_to_python<'a>(
    py: Python<'_>,
    writes: impl IntoIterator<Item = &'a Write>,
) -> PyResult<Py<PyAny>> {
    let convert =
        |write: &'a Write| Ok((&write.task_id, &write.channel, to_python(py, &write.value)?));
    writes.into_iter().map(convert).collect::<PyResult<Vec<_>>>()?.into_py_any(py)
}

/// Makes the requests about the threads of one app.
#[pyclass(frozen, module = "sessiondb._native")]
pub struct Threads(Arc<App>);

impl Threads {
    fn request<F>(
        &self,
        thread_id: &str,
        writes: Writes,
        work: impl Fn(Thread) -> F + Send + Sync + 'static,
    ) -> Request
    where
        F: Future<Output = Result<Arc<dyn Output>>> + Send + 'static,
    {
        let (app, thread_id) = (self.0.clone(), thread_id.to_owned());
        Request::of_steps(writes, move |caller| work(Thread::new(caller, app.clone(), &thread_id)))
    }
}

/// Makes the request that awaits `$work` and returns its result. The values that are listed are cloned for it.
macro_rules! thread_request {
    ($threads:ident, $thread_id:ident, $writes:ident, [$($value:ident),*], |$thread:ident| $work:expr) => {
        $threads.request($thread_id, Writes::$writes, move |$thread| {
            $(let $value = $value.clone();)*
            async move { Ok(Arc::new($work.await?) as Arc<dyn Output>) }
        })
    };
}

#[pymethods]
impl Threads {
    #[new]
    fn new(app: &str, user_key: &str) -> Self {
        Self(App::new(app, user_key))
    }

    fn ids(&self) -> Request {
        let app = self.0.clone();
        Request::of_steps(Writes::No, move |caller| {
            let app = app.clone();
            async move { Ok(Arc::new(langgraph::thread_ids(&caller, &app).await?) as Arc<dyn Output>) }
        })
    }

    fn get(&self, thread_id: &str, namespace: String, id: Option<String>) -> Request {
        thread_request!(self, thread_id, No, [namespace, id], |thread| async {
            Ok::<_, sessiondb::Error>(
                langgraph::get(&thread, &namespace, id.as_deref())
                    .await?
                    .map(LoadedCheckpoint::new),
            )
        })
    }

    #[pyo3(signature = (thread_id, namespace=None, id=None, before=None, limit=None))]
    fn find(
        &self,
        thread_id: &str,
        namespace: Option<String>,
        id: Option<String>,
        before: Option<String>,
        limit: Option<usize>,
    ) -> Request {
        let query = Query { namespace, id, before, limit };
        thread_request!(self, thread_id, No, [query], |thread| langgraph::list(&thread, &query))
    }

    fn load(&self, thread_id: &str, found: Vec<PyRef<'_, FoundCheckpoint>>) -> Request {
        let found: Arc<[Found]> = found.iter().map(|found| found.0.clone()).collect();
        thread_request!(self, thread_id, No, [found], |thread| async {
            let loaded = langgraph::load(&thread, &found).await?;
            Ok::<_, sessiondb::Error>(
                loaded.map(|all| Vec::from_iter(all.into_iter().map(LoadedCheckpoint::new))),
            )
        })
    }

    fn delta_history(
        &self,
        thread_id: &str,
        namespace: String,
        id: Option<String>,
        channels: Vec<String>,
    ) -> Request {
        thread_request!(self, thread_id, No, [namespace, id, channels], |thread| {
            langgraph::delta_history(&thread, &namespace, id.as_deref(), &channels)
        })
    }

    fn put(
        &self,
        thread_id: &str,
        owner: String,
        checkpoint: PyNewCheckpoint<'_>,
    ) -> PyResult<Request> {
        let new = Arc::new(checkpoint.convert()?);
        Ok(thread_request!(self, thread_id, Yes, [owner, new], |thread| langgraph::put(
            &thread, &owner, &new
        )))
    }

    /// Each write is its task's path and id, its number, its channel and its value.
    fn put_writes(
        &self,
        thread_id: &str,
        owner: String,
        namespace: String,
        checkpoint_id: String,
        writes: Vec<(String, String, i64, String, PySerialized<'_>)>,
    ) -> PyResult<Request> {
        let writes = writes.into_iter().map(|(task_path, task_id, number, channel, value)| {
            Ok(Write { task_path, task_id, number, channel, value: from_python(value)? })
        });
        let batch = WriteBatch::new(namespace, checkpoint_id, writes.collect::<PyResult<_>>()?);
        let batch = Arc::new(WriteBatch { time: Some(Timestamp::now()), ..batch });
        Ok(thread_request!(self, thread_id, Yes, [owner, batch], |thread| langgraph::put_writes(
            &thread, &owner, batch
        )))
    }

    fn delete(&self, thread_id: &str) -> Request {
        thread_request!(self, thread_id, Yes, [], |thread| langgraph::delete(&thread))
    }

    fn copy(&self, thread_id: &str, target_id: String) -> Request {
        thread_request!(self, thread_id, Yes, [target_id], |thread| langgraph::copy(
            &thread, &target_id
        ))
    }

    fn remove(&self, thread_id: &str, found: Vec<PyRef<'_, FoundCheckpoint>>) -> Request {
        let found: Arc<[Found]> = found.iter().map(|found| found.0.clone()).collect();
        thread_request!(self, thread_id, Yes, [found], |thread| langgraph::remove(&thread, &found))
    }
}

/// Python's `sessiondb.langgraph._checkpoints.NewCheckpoint`.
#[derive(FromPyObject)]
struct PyNewCheckpoint<'py> {
    namespace: String,
    id: String,
    parent_id: Option<String>,
    checkpoint: PySerialized<'py>,
    metadata: PySerialized<'py>,
    /// Each with its name, its version and its value.
    channels: Vec<(String, Option<String>, Option<PySerialized<'py>>)>,
    needs_parent: bool,
}

impl PyNewCheckpoint<'_> {
    fn convert(self) -> PyResult<NewCheckpoint> {
        let Self { namespace, id, parent_id, checkpoint, metadata, channels, needs_parent } = self;
        let channels = channels.into_iter().map(|(name, version, value)| {
            Ok(NewChannel { name, version, value: value.map(from_python).transpose()? })
        });
        Ok(NewCheckpoint {
            namespace,
            id,
            parent_id,
            checkpoint: from_python(checkpoint)?,
            metadata: from_python(metadata)?,
            channels: channels.collect::<PyResult<_>>()?,
            needs_parent,
        })
    }
}

/// A checkpoint whose values have not been read.
#[pyclass(frozen, module = "sessiondb._native")]
pub struct FoundCheckpoint(Found);

#[pymethods]
impl FoundCheckpoint {
    #[getter]
    fn namespace(&self) -> &str {
        &self.0.stored.namespace
    }

    #[getter]
    fn id(&self) -> &str {
        &self.0.stored.id
    }

    #[getter]
    fn parent_id(&self) -> Option<&str> {
        self.0.stored.parent_id.as_deref()
    }

    #[getter]
    fn checkpoint<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        to_python(py, &self.0.stored.checkpoint)
    }

    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        to_python(py, &self.0.stored.metadata)
    }

    #[getter]
    fn handover(&self) -> Option<(&[String], &str)> {
        self.0.handover()
    }

    /// The channels whose values are stored apart from the checkpoint.
    #[getter]
    fn channels(&self) -> Vec<&str> {
        self.0.stored.channels.iter().map(|channel| channel.name.as_str()).collect()
    }
}

/// A checkpoint whose values have been read. They are put together only when they are asked for.
#[pyclass(frozen, module = "sessiondb._native")]
#[derive(Clone)]
pub struct LoadedCheckpoint(Arc<Checkpoint>);

impl LoadedCheckpoint {
    fn new(checkpoint: Checkpoint) -> Self {
        Self(checkpoint.into())
    }
}

#[pymethods]
impl LoadedCheckpoint {
    #[getter]
    fn handover(&self) -> Option<(&[String], &str)> {
        self.0.found.handover()
    }

    /// Its namespace, id and parent's id, the checkpoint, its metadata, its values and its pending writes.
    fn parts(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let stored = &self.0.found.stored;
        let values = stored.channels.iter().map(|channel| {
            Ok((&channel.name, pair(py, &channel.format, &self.0.bytes_of(channel))?))
        });
        let values = values.collect::<PyResult<Vec<_>>>()?;
        let (checkpoint, metadata) =
            (to_python(py, &stored.checkpoint)?, to_python(py, &stored.metadata)?);
        let writes = writes_to_python(py, self.0.found.writes())?;
        (&stored.namespace, &stored.id, &stored.parent_id, checkpoint, metadata, values, writes)
            .into_py_any(py)
    }
}

macro_rules! plain_output {
    ($($output:ty),*) => {$(
        impl Output for $output {
            fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
                self.clone().into_py_any(py)
            }
        }
    )*};
}

plain_output!(bool, Vec<String>, Option<LoadedCheckpoint>, Option<Vec<LoadedCheckpoint>>);

impl Output for Vec<Found> {
    fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Vec::from_iter(self.iter().cloned().map(FoundCheckpoint)).into_py_any(py)
    }
}

/// `"stored"`, `"removed"`, or the channels whose values are needed.
impl Output for PutOutcome {
    fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match self {
            Self::Stored => "stored".into_py_any(py),
            Self::ParentRemoved => "removed".into_py_any(py),
            Self::NeedsValues(channels) => channels.into_py_any(py),
        }
    }
}

/// `"removed"`, `"needs serializer"`, or for each channel its seed and its writes.
impl Output for DeltaHistory {
    fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let histories = match self {
            Self::Removed => return "removed".into_py_any(py),
            Self::NeedsSerializer => return "needs serializer".into_py_any(py),
            Self::Found(histories) => histories.iter().map(|history| {
                let seed = history.seed.as_ref().map(|seed| to_python(py, seed)).transpose()?;
                Ok((seed, writes_to_python(py, &history.writes)?))
            }),
        };
        histories.collect::<PyResult<Vec<_>>>()?.into_py_any(py)
    }
}
