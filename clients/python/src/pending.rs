//! Lets Python wait for the engine. No engine thread ever touches the interpreter: it wakes the
//! thread that waits, or rings a bell, which is a socket that an event loop watches.

use std::{
    io::{Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use pyo3::{IntoPyObjectExt, exceptions::PyRuntimeError, prelude::*};
use sessiondb::{Error, Update, op};
use tokio::sync::oneshot;

use crate::{convert, store::Store};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Ringer {
    tokens: Mutex<Vec<u64>>,
    reader: UnixStream,
    writer: UnixStream,
}

impl Ringer {
    fn ring(&self, token: u64) {
        let mut tokens = lock(&self.tokens);
        tokens.push(token);
        let is_first = tokens.len() == 1;
        drop(tokens);
        if is_first {
            // A socket that is full is readable already.
            let _ = (&self.writer).write(&[0]);
        }
    }
}

/// Becomes readable when any call that was polled with it can go on.
#[pyclass(frozen, module = "sessiondb._native")]
pub struct Bell(Arc<Ringer>);

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self(Arc::new(Ringer { tokens: Mutex::default(), reader, writer })))
    }

    fn fileno(&self) -> i32 {
        self.0.reader.as_raw_fd()
    }

    /// The tokens of the calls that can go on.
    fn answer(&self) -> Vec<u64> {
        // With nothing to read, the bell rang for tokens that have been taken.
        let _ = (&self.0.reader).read(&mut [0; 64]);
        std::mem::take(&mut lock(&self.0.tokens))
    }
}

/// Somebody to tell when a call can go on.
#[derive(Clone)]
enum Listener {
    Task { ringer: Arc<Ringer>, token: u64 },
    Thread(Thread),
}

impl Listener {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Task { token, .. }, Self::Task { token: other, .. }) => token == other,
            (Self::Thread(thread), Self::Thread(other)) => thread.id() == other.id(),
            _ => false,
        }
    }

    fn tell(&self) {
        match self {
            Self::Task { ringer, token } => ringer.ring(*token),
            Self::Thread(thread) => thread.unpark(),
        }
    }
}

/// Several threads, and tasks on several loops, may wait for one call.
#[derive(Default)]
struct Listeners(Mutex<Vec<Listener>>);

impl Wake for Listeners {
    fn wake(self: Arc<Self>) {
        let listeners = std::mem::take(&mut *lock(&self.0));
        listeners.iter().for_each(Listener::tell);
    }
}

pub enum Outcome {
    Reply(sessiondb::transport::Reply, convert::Convert),
    Update(Option<Update>),
    Opened(sessiondb::Store),
    Nothing,
}

enum Progress {
    Running(op::Pending<Outcome>),
    Done(Arc<sessiondb::Result<Outcome>>),
}

/// A call that may not have its result yet.
#[pyclass(frozen, module = "sessiondb._native")]
pub struct Pending {
    progress: Mutex<Progress>,
    listeners: Arc<Listeners>,
    /// Whether the call changes sessions, state or settings.
    #[pyo3(get)]
    is_write: bool,
}

impl Pending {
    pub fn new(future: impl Future<Output = sessiondb::Result<Outcome>> + Send + 'static) -> Self {
        Self {
            progress: Mutex::new(Progress::Running(Box::pin(future))),
            listeners: Arc::default(),
            is_write: false,
        }
    }

    pub fn writing(self, is_write: bool) -> Self {
        Self { is_write, ..self }
    }

    /// Returns whether the call is done. If it is not, `listener` is told when it can go on.
    fn advance(&self, listener: Option<Listener>) -> bool {
        let mut progress = lock(&self.progress);
        let Progress::Running(future) = &mut *progress else { return true };
        if let Some(listener) = &listener {
            let mut listeners = lock(&self.listeners.0);
            if !listeners.iter().any(|known| known.is(listener)) {
                listeners.push(listener.clone());
            }
        }
        // Slow reads then go to that runtime's pool, and do not each start a thread.
        let runtime = sessiondb_net::runtime();
        let _context = runtime.enter();
        let waker = Waker::from(self.listeners.clone());
        let Poll::Ready(outcome) = future.as_mut().poll(&mut Context::from_waker(&waker)) else {
            return false;
        };
        *progress = Progress::Done(Arc::new(outcome));
        if let Some(listener) = &listener {
            lock(&self.listeners.0).retain(|known| !known.is(listener));
        }
        waker.wake();
        true
    }
}

/// Starts blocking work on a thread of its own, so that the caller can stop waiting for it.
pub fn on_thread<W>(work: W) -> PyResult<impl Future<Output = sessiondb::Result<Outcome>> + use<W>>
where
    W: FnOnce() -> sessiondb::Result<Outcome> + Send + 'static,
{
    let (sender, receiver) = oneshot::channel();
    thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    Ok(async { receiver.await.unwrap_or(Err(Error::Closed)) })
}

#[pymethods]
impl Pending {
    /// Returns whether the call is done. If it is not, `bell` will ring with `token`.
    #[pyo3(signature = (bell=None, token=0))]
    fn poll(&self, py: Python<'_>, bell: Option<&Bell>, token: u64) -> bool {
        let listener = bell.map(|bell| Listener::Task { ringer: bell.0.clone(), token });
        py.detach(|| self.advance(listener))
    }

    /// Blocks for at most `seconds`, and returns whether the call is done.
    fn wait(&self, py: Python<'_>, seconds: f64) -> bool {
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        py.detach(|| {
            while !self.advance(Some(Listener::Thread(thread::current()))) {
                match deadline.checked_duration_since(Instant::now()) {
                    Some(left) => thread::park_timeout(left),
                    None => return false,
                }
            }
            true
        })
    }

    /// Drops the call and its result. Nobody may be waiting for it.
    fn abandon(&self, py: Python<'_>) {
        py.detach(|| *lock(&self.progress) = Progress::Done(Arc::new(Err(Error::Closed))));
    }

    fn result(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let outcome = match &*lock(&self.progress) {
            Progress::Done(outcome) => outcome.clone(),
            Progress::Running(_) => return Err(PyRuntimeError::new_err("the call is not done")),
        };
        match &*outcome {
            Ok(Outcome::Reply(reply, convert)) => convert(py, reply),
            Ok(Outcome::Update(update)) => convert::update(py, update.as_ref()),
            Ok(Outcome::Opened(store)) => Store(store.clone()).into_py_any(py),
            Ok(Outcome::Nothing) => Ok(py.None()),
            Err(error) => Err(convert::raise(py, error)),
        }
    }
}
