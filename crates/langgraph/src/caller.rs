//! Calls the store, so that the rest of the crate is written once for blocking and async callers.

use sessiondb::{
    Event, Result, Store, Version,
    op::{Append, Operation},
};

/// The most that one append carries to another process. nginx refuses a request of over 1 MiB by default.
const REMOTE_PART_BYTES: usize = 512 << 10;
const LOCAL_PART_BYTES: usize = 16 << 20;

/// A store, and how to wait for it.
#[derive(Clone)]
pub struct Caller {
    store: Store,
    is_blocking: bool,
}

impl Caller {
    /// Its calls never block their thread.
    pub fn new(store: Store) -> Self {
        Self { store, is_blocking: false }
    }

    /// Does `work` on this thread, with calls that block it. That is faster than waking another thread.
    pub fn block_on<F: Future>(store: Store, work: impl FnOnce(Self) -> F) -> F::Output {
        pollster::block_on(work(Self { store, is_blocking: true }))
    }

    pub(crate) async fn call<O: Operation>(&self, operation: O) -> Result<O::Output> {
        let call = self.store.call(operation);
        if self.is_blocking { call.wait() } else { call.await }
    }

    pub(crate) fn is_remote(&self) -> bool {
        !self.store.backend().runs_engine()
    }

    /// Makes an append as several if it is large. They all go to the session that the first one does.
    pub(crate) async fn append_in_parts(&self, mut append: Append) -> Result<Version> {
        let most_bytes = if self.is_remote() { REMOTE_PART_BYTES } else { LOCAL_PART_BYTES };
        let mut events = std::mem::take(&mut append.events).into_iter().peekable();
        loop {
            let (mut part, mut size_bytes) = (append.clone(), 0);
            while size_bytes < most_bytes
                && let Some(event) = events.next()
            {
                size_bytes += Event::size_bytes(&event);
                part.events.push(event);
            }
            let version = self.call(part).await?;
            if events.peek().is_none() {
                return Ok(version);
            }
            append.extends.get_or_insert(version);
        }
    }
}
