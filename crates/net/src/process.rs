//! What each process needs its own of, even after a fork.

use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwapOption;
use sessiondb::{Error, Result, transport::{fork_count}, op::{Pending}};
use tokio::runtime::{Handle, Runtime};

/// A value that a forked child makes afresh. The parent's is abandoned and never dropped, since
/// dropping it would wait for threads that the child does not have.
pub(crate) struct PerProcess<T>(ArcSwapOption<(u64, Arc<T>)>);

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self(ArcSwapOption::empty())
    }
}

impl<T> PerProcess<T> {
    pub fn get(&self, make: impl Fn() -> T) -> Arc<T> {
        loop {
            let seen = self.0.load();
            if let Some((_, value)) = seen.as_deref().filter(|(forks, _)| *forks == fork_count()) {
                return value.clone();
            }
            std::mem::forget(Option::clone(&seen));
            self.0.compare_and_swap(&*seen, Some(Arc::new((fork_count(), Arc::new(make())))));
        }
    }

    /// This process's value, if it has made one.
    pub fn peek(&self) -> Option<Arc<T>> {
        self.0
            .load()
            .as_deref()
            .filter(|(forks, _)| *forks == fork_count())
            .map(|(_, value)| value.clone())
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.peek().is_none() {
            std::mem::forget(self.0.swap(None));
        }
    }
}

/// The runtime that does all of a process's networking, so that callers need none of their own.
pub fn runtime() -> Handle {
    static RUNTIME: LazyLock<PerProcess<std::sync::OnceLock<Runtime>>> =
        LazyLock::new(PerProcess::default);
    let start = || {
        let workers =
            std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder
            .worker_threads(workers)
            .thread_name("sessiondb-net")
            .enable_all()
            .build()
            .expect("a runtime starts")
    };
    RUNTIME.get(Default::default).get_or_init(start).handle().clone()
}

/// Runs `work` on that runtime once the result is first polled, and to its end whatever the caller does.
pub(crate) fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Pending<T> {
    Box::pin(async {
        runtime().spawn(work).await.map_err(|error| Error::OutcomeUnknown(error.to_string()))?
    })
}

/// Runs `work` off the runtime's own threads if it `is_heavy`.
pub(crate) async fn offload<T: Send + 'static>(
    is_heavy: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if !is_heavy {
        return work();
    }
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(Error::Closed))
}
