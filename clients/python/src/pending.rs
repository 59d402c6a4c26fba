//! Lets asyncio wait for the engine. No engine thread ever touches the interpreter: it rings a
//! bell, which is a socket that an event loop watches.

use std::{
    io::{Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, Wake, Waker},
};

use pyo3::{exceptions::PyRuntimeError, prelude::*};
use sessiondb::{Update, op};

use crate::convert;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Ringer {
    tokens: Mutex<Vec<u64>>,
    reader: UnixStream,
    writer: UnixStream,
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

/// Whom to tell when a call can go on. Several tasks, on several loops, may wait for one call.
#[derive(Default)]
struct Listeners(Mutex<Vec<(Arc<Ringer>, u64)>>);

impl Wake for Listeners {
    fn wake(self: Arc<Self>) {
        let listeners = std::mem::take(&mut *lock(&self.0));
        for (ringer, token) in listeners {
            let mut tokens = lock(&ringer.tokens);
            tokens.push(token);
            let is_first = tokens.len() == 1;
            drop(tokens);
            if is_first {
                // A socket that is full is readable already.
                let _ = (&ringer.writer).write(&[0]);
            }
        }
    }
}

pub enum Outcome {
    Reply(op::Reply, convert::Convert),
    Update(Option<Update>),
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
}

impl Pending {
    pub fn new(future: impl Future<Output = sessiondb::Result<Outcome>> + Send + 'static) -> Self {
        Self {
            progress: Mutex::new(Progress::Running(Box::pin(future))),
            listeners: Arc::default(),
        }
    }
}

#[pymethods]
impl Pending {
    /// Returns whether the call is done. If it is not, `bell` will ring with `token`.
    #[pyo3(signature = (bell=None, token=0))]
    fn poll(&self, py: Python<'_>, bell: Option<&Bell>, token: u64) -> bool {
        py.detach(|| {
            let mut progress = lock(&self.progress);
            let Progress::Running(future) = &mut *progress else { return true };
            lock(&self.listeners.0).extend(bell.map(|bell| (bell.0.clone(), token)));
            // Slow reads then go to that runtime's pool, and do not each start a thread.
            let runtime = sessiondb_net::runtime();
            let _context = runtime.enter();
            let waker = Waker::from(self.listeners.clone());
            let Poll::Ready(outcome) = future.as_mut().poll(&mut Context::from_waker(&waker))
            else {
                return false;
            };
            *progress = Progress::Done(Arc::new(outcome));
            lock(&self.listeners.0).pop_if(|(_, own)| bell.is_some() && *own == token);
            waker.wake();
            true
        })
    }

    fn result(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let outcome = match &*lock(&self.progress) {
            Progress::Done(outcome) => outcome.clone(),
            Progress::Running(_) => return Err(PyRuntimeError::new_err("the call is not done")),
        };
        match &*outcome {
            Ok(Outcome::Reply(reply, convert)) => convert(py, reply),
            Ok(Outcome::Update(update)) => convert::update(py, update.as_ref()),
            Err(error) => Err(convert::raise(py, error)),
        }
    }
}
