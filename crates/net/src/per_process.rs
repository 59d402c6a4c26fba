//! Values that each process needs its own copy of, even after a fork.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use sessiondb::transport::fork_count;

/// A value that a forked child makes again. The child leaks the parent's value, because dropping it
/// would wait for threads that the child does not have.
pub(crate) struct PerProcess<T>(ArcSwapOption<Made<T>>);

struct Made<T> {
    /// The [`fork_count`] of the process that made the value.
    fork_count: u64,
    value: Arc<T>,
}

impl<T> Made<T> {
    fn if_by_this_process(&self) -> Option<Arc<T>> {
        (self.fork_count == fork_count()).then(|| self.value.clone())
    }
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(ArcSwapOption::const_empty())
    }

    /// This process's value. Threads that race may each call `make`, and all get the same result.
    pub fn get_or_make(&self, make: impl Fn() -> T) -> Arc<T> {
        loop {
            let seen = self.0.load();
            if let Some(value) = seen.as_deref().and_then(Made::if_by_this_process) {
                return value;
            }
            // The extra reference keeps the parent's value from ever being dropped.
            std::mem::forget(Option::clone(&seen));
            let made = Made { fork_count: fork_count(), value: Arc::new(make()) };
            self.0.compare_and_swap(&*seen, Some(Arc::new(made)));
        }
    }

    /// This process's value, if it has made one.
    pub fn get(&self) -> Option<Arc<T>> {
        self.0.load().as_deref().and_then(Made::if_by_this_process)
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.get().is_none() {
            std::mem::forget(self.0.swap(None));
        }
    }
}
