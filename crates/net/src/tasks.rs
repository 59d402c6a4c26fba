//! The threads that do a process's networking, and the ways to run work on them.

use std::sync::OnceLock;

use sessiondb::{Error, Result, op::Pending};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::per_process::PerProcess;

const MOST_WORKER_THREADS: usize = 4;
/// Reading or writing more JSON than this takes long enough to delay other tasks.
const HEAVY_JSON_BYTES: usize = 1 << 20;

/// The tokio runtime on which this crate's clients and shared directories do their networking.
///
/// A program needs no runtime of its own to use a store. One that has none, such as a binding for
/// another language, can run its own futures here and so avoid a second set of threads.
///
/// The runtime starts at the first call. A forked child gets a new one, so call this each time, and
/// do not keep the handle.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// let store = sessiondb_net::open(dir.path())?;
/// let apps = sessiondb_net::runtime().block_on(async { store.apps().await })?;
/// assert!(apps.is_empty());
/// # Ok::<(), sessiondb::Error>(())
/// ```
pub fn runtime() -> Handle {
    // The `OnceLock` keeps threads that race from each starting a runtime.
    static RUNTIME: PerProcess<OnceLock<Runtime>> = PerProcess::new();
    RUNTIME.get_or_make(OnceLock::new).get_or_init(start_runtime).handle().clone()
}

fn start_runtime() -> Runtime {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Builder::new_multi_thread()
        .worker_threads((cores / 2).clamp(1, MOST_WORKER_THREADS))
        .thread_name("sessiondb-net")
        .enable_all()
        .build()
        .expect("a runtime starts")
}

/// Starts `work` on the [`runtime`] when the result is first polled. From then on it runs to its
/// end, even if the caller drops the result.
pub(crate) fn run_to_completion<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Pending<T> {
    Box::pin(async {
        runtime().spawn(work).await.map_err(|error| Error::OutcomeUnknown(error.to_string()))?
    })
}

/// Runs `work` on a thread that may block, so that it delays no other task.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(Error::Closed))
}

/// How long some encoding or decoding takes, which decides where it runs.
#[derive(Clone, Copy)]
pub(crate) enum Cost {
    /// It runs at once, because moving it to another thread would take longer than the work.
    Light,
    /// It runs on a thread that may block.
    Heavy,
}

impl Cost {
    pub fn of_json(size_bytes: usize) -> Self {
        if size_bytes > HEAVY_JSON_BYTES { Self::Heavy } else { Self::Light }
    }

    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self {
            Self::Light => work(),
            Self::Heavy => run_blocking(work).await,
        }
    }
}
