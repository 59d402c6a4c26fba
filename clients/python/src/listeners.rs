//! Wakes the Python threads and asyncio tasks that wait for a call.
//!
//! No thread of the engine ever touches the interpreter. It unparks a thread that waits, or it writes
//! to a socket that a task's event loop watches.

use std::{
    io::{Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    sync::{Arc, Mutex},
    task::Wake,
    thread::Thread,
};

use pyo3::prelude::*;

use crate::lock::lock;

/// The number by which Python tells one task's wait from all others.
pub type WaitId = u64;

/// Tells one event loop which of its tasks to wake. Its socket is readable while there are any.
#[pyclass(frozen, module = "sessiondb._native")]
#[derive(Clone)]
pub struct Notifier(Arc<ReadyQueue>);

/// The waits that are ready to go on, and the two ends of the socket that announces them.
struct ReadyQueue {
    wait_ids: Mutex<Vec<WaitId>>,
    reader: UnixStream,
    writer: UnixStream,
}

impl Notifier {
    fn notify(&self, wait_id: WaitId) {
        let mut wait_ids = lock(&self.0.wait_ids);
        let was_empty = wait_ids.is_empty();
        wait_ids.push(wait_id);
        drop(wait_ids);
        if was_empty {
            // The write fails if the socket is full, and then the socket is readable already.
            let _ = (&self.0.writer).write(&[0]);
        }
    }
}

#[pymethods]
impl Notifier {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self(Arc::new(ReadyQueue { wait_ids: Mutex::default(), reader, writer })))
    }

    /// The socket for the event loop to watch.
    fn fileno(&self) -> i32 {
        self.0.reader.as_raw_fd()
    }

    /// Removes and returns the ids of the waits whose calls should be polled again.
    fn take_ready(&self) -> Vec<WaitId> {
        // The bytes only make the socket readable, so it does no harm if there are none to read.
        let _ = (&self.0.reader).read(&mut [0; 64]);
        std::mem::take(&mut lock(&self.0.wait_ids))
    }
}

/// A task or a thread that waits for a call.
#[derive(Clone)]
pub enum Listener {
    Task { notifier: Notifier, wait_id: WaitId },
    Thread(Thread),
}

impl Listener {
    fn wake(&self) {
        match self {
            Self::Task { notifier, wait_id } => notifier.notify(*wait_id),
            Self::Thread(thread) => thread.unpark(),
        }
    }
}

impl PartialEq for Listener {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Task { wait_id, .. }, Self::Task { wait_id: other, .. }) => wait_id == other,
            (Self::Thread(thread), Self::Thread(other)) => thread.id() == other.id(),
            _ => false,
        }
    }
}

/// All who wait for one call. They may be several threads, and tasks on several event loops.
#[derive(Default)]
pub struct Listeners(Mutex<Vec<Listener>>);

impl Listeners {
    pub fn add(&self, listener: &Listener) {
        let mut listeners = lock(&self.0);
        if !listeners.contains(listener) {
            listeners.push(listener.clone());
        }
    }

    pub fn remove(&self, listener: &Listener) {
        lock(&self.0).retain(|other| other != listener);
    }
}

impl Wake for Listeners {
    fn wake(self: Arc<Self>) {
        let listeners = std::mem::take(&mut *lock(&self.0));
        listeners.iter().for_each(Listener::wake);
    }
}
