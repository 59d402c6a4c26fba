//! What batching and retries need from the code that picks a server.

use std::sync::Arc;

use super::{Attempt, BatchQueue, Call};
use crate::settings::Settings;

/// Takes calls to whichever process serves a store at present: one of a list of servers, or the
/// holder of a shared directory.
pub(crate) trait Route: Send + Sync + 'static {
    fn settings(&self) -> &Settings;

    /// The queue of the server that is in use. With a queue for each server, the appends that wait
    /// for a stalled server do not delay those that go to the next.
    fn batch_queue(&self) -> &Arc<BatchQueue>;

    /// Makes one attempt at each of `calls`. If there are several, they are all writes.
    fn attempt(&self, calls: &[Call]) -> impl Future<Output = Vec<Attempt>> + Send;
}
