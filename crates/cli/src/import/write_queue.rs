//! The writes that an import has started and has not yet waited for. With many under way at once,
//! they share syncs.

use std::{
    collections::VecDeque,
    task::{Context, Poll, Waker},
};

use sessiondb::{Event, Session, SessionKey, op::Pending};

const MOST_WRITES: usize = 512;
const MOST_BYTES: usize = 32 << 20;

pub enum Write {
    Session(Session),
    SharedKeys { count: u64 },
}

pub struct FinishedWrite {
    pub write: Write,
    pub result: sessiondb::Result<()>,
}

struct StartedWrite {
    write: Write,
    size_bytes: usize,
    result: Pending<()>,
}

#[derive(Default)]
pub struct WriteQueue {
    oldest_first: VecDeque<StartedWrite>,
    size_bytes: usize,
}

impl WriteQueue {
    /// Starts `call`, which makes `write`, and does not wait for it.
    pub fn start(&mut self, write: Write, mut call: Pending<()>) {
        // The first poll is what hands a write to the store.
        let result: Pending<()> = match call.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(result) => Box::pin(std::future::ready(result)),
            Poll::Pending => call,
        };
        let size_bytes = match &write {
            Write::Session(session) => session.events.iter().map(Event::size_bytes).sum(),
            Write::SharedKeys { .. } => 0,
        };
        self.size_bytes += size_bytes;
        self.oldest_first.push_back(StartedWrite { write, size_bytes, result });
    }

    pub fn is_over_limit(&self) -> bool {
        self.oldest_first.len() > MOST_WRITES || self.size_bytes > MOST_BYTES
    }

    pub fn has_session(&self, key: &SessionKey) -> bool {
        self.oldest_first
            .iter()
            .any(|started| matches!(&started.write, Write::Session(session) if session.key == *key))
    }

    /// Waits for the oldest write. `None` if the queue is empty.
    pub fn finish_oldest(&mut self) -> Option<FinishedWrite> {
        let StartedWrite { write, size_bytes, result } = self.oldest_first.pop_front()?;
        self.size_bytes -= size_bytes;
        Some(FinishedWrite { write, result: pollster::block_on(result) })
    }
}
