//! An operation that is ready to run, async or blocking.

use std::sync::Arc;

use crate::{
    Error, Result,
    operations::{Backend, Operation, Pending, Reply, Stamp},
};

/// An operation on a store. Set its options, then `.await` it or call [`wait`](Call::wait).
///
/// Awaiting never blocks the thread on a sync, and works on any executor. A write is queued when
/// it is first polled; if the future is dropped after that, the write still happens, whole. Only
/// a write that is still waiting for room in this process's engine is dropped with its future.
#[must_use = "a call does nothing until it is awaited or waited for"]
pub struct Call<O> {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) operation: O,
    pub(super) stamp: Stamp,
}

impl<O: Operation> Call<O> {
    /// Runs the operation, blocking the thread. It needs no async runtime.
    pub fn wait(self) -> Result<O::Output> {
        output::<O>(self.backend.call_blocking(self.operation.into(), self.stamp)?)
    }

    /// Makes a write safe to retry: of all the calls with this random number, at most one changes
    /// the store, and those after it get its result. See [`limits::RETRY_WINDOW`](crate::limits::RETRY_WINDOW).
    pub fn request_id(mut self, request_id: u128) -> Self {
        self.stamp.request_id = Some(request_id);
        self
    }

    /// Says that this is a retry, and how long ago the first attempt was made. If the store may have
    /// forgotten that attempt, the call fails with [`Error::OutcomeUnknown`] and applies nothing.
    pub fn first_sent_ago(mut self, age: std::time::Duration) -> Self {
        self.stamp.first_sent_ago = Some(age);
        self
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut O)) -> Self {
        change(&mut self.operation);
        self
    }
}

impl<O: Operation> IntoFuture for Call<O> {
    type Output = Result<O::Output>;
    type IntoFuture = Pending<O::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let reply = self.backend.call(self.operation.into(), self.stamp);
        Box::pin(async move { output::<O>(reply.await?) })
    }
}

pub(super) fn output<O: Operation>(reply: Reply) -> Result<O::Output> {
    O::output(reply)
        .ok_or_else(|| Error::OutcomeUnknown("the reply is to another operation".into()))
}
