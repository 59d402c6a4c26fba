//! A call on the store that Python can wait for, from a thread or from an event loop.
//!
//! The call is a Rust future. Whoever waits for it polls it, so no other thread has to drive it.

use std::{
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
    thread,
    time::{Duration, Instant},
};

use pyo3::{exceptions::PyRuntimeError, prelude::*};
use sessiondb::{Error, Result, op};

use crate::{
    errors::OrRaise,
    listeners::{Listener, Listeners, Notifier, WaitId},
    lock::lock,
};

/// What a call returns. It stays a Rust value until Python asks for it, because a call is polled
/// without the interpreter's lock.
pub trait Output: Send + Sync + 'static {
    fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>>;
}

impl Output for () {
    fn to_python(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Ok(py.None())
    }
}

enum Progress {
    Running(op::Pending<Arc<dyn Output>>),
    Done(Result<Arc<dyn Output>>),
}

/// A call that may not have its result yet.
#[pyclass(frozen, generic, module = "sessiondb._native")]
pub struct Pending {
    progress: Mutex<Progress>,
    listeners: Arc<Listeners>,
    /// Whether the call changes sessions, state or settings.
    #[pyo3(get)]
    is_write: bool,
}

impl Pending {
    pub fn new<T: Output>(call: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        let call = async { Ok(Arc::new(call.await?) as Arc<dyn Output>) };
        Self::of_any(Box::pin(call), false)
    }

    pub fn of_any(call: op::Pending<Arc<dyn Output>>, is_write: bool) -> Self {
        Self { progress: Mutex::new(Progress::Running(call)), listeners: Arc::default(), is_write }
    }

    /// Polls the call, and returns whether it is done. If it is not, `listener` will be woken when
    /// the call should be polled again.
    fn advance(&self, listener: &Listener) -> bool {
        let mut progress = lock(&self.progress);
        let Progress::Running(call) = &mut *progress else { return true };
        self.listeners.add(listener);
        // Inside a runtime, slow reads use its pool of threads. Outside, each would start a thread.
        let runtime = sessiondb_net::runtime();
        let _context = runtime.enter();
        let waker = Waker::from(self.listeners.clone());
        let Poll::Ready(result) = call.as_mut().poll(&mut Context::from_waker(&waker)) else {
            return false;
        };
        *progress = Progress::Done(result);
        // This listener learns of the result from the return value. The others must be woken.
        self.listeners.remove(listener);
        waker.wake();
        true
    }
}

#[pymethods]
impl Pending {
    /// Returns whether the call is done. If it is not, `notifier` will report `wait_id` when the call
    /// should be polled again.
    fn poll(&self, py: Python<'_>, notifier: &Notifier, wait_id: WaitId) -> bool {
        let listener = Listener::Task { notifier: notifier.clone(), wait_id };
        py.detach(|| self.advance(&listener))
    }

    /// Blocks for at most `seconds`, and returns whether the call is done.
    fn wait(&self, py: Python<'_>, seconds: f64) -> bool {
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        let listener = Listener::Thread(thread::current());
        py.detach(|| {
            while !self.advance(&listener) {
                match deadline.checked_duration_since(Instant::now()) {
                    Some(remaining) => thread::park_timeout(remaining),
                    None => return false,
                }
            }
            true
        })
    }

    /// Drops the call and its result. Nobody may be waiting for it.
    fn abandon(&self, py: Python<'_>) {
        py.detach(|| *lock(&self.progress) = Progress::Done(Err(Error::Closed)));
    }

    /// Returns the result of a call that is done, or raises its error.
    fn result(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let result = match &*lock(&self.progress) {
            Progress::Done(result) => result.clone(),
            Progress::Running(_) => return Err(PyRuntimeError::new_err("the call is not done")),
        };
        result.or_raise(py)?.to_python(py)
    }
}
