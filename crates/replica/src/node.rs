//! Serves requests: writes go through the stream, and reads wait until the node has caught up.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use sessiondb::{
    Error, Event, Result, Store, limits,
    op::{Backend, Effect, Pending, Reply, Request, Stamp},
};
use tokio::{
    runtime::Handle,
    time::{Instant, timeout_at},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use crate::{
    REQUEST_TIME, Settings,
    clock::NodeClock,
    cluster::Cluster,
    directory::Directory,
    message,
    progress::Progress,
    publisher::{Applied, IN_FLIGHT, Publisher, time_for},
};

/// What a node's tasks and requests share.
pub(crate) struct Shared {
    pub cluster: Cluster,
    pub directory: Directory,
    pub settings: Settings,
    pub clock: NodeClock,
    /// `None` while it is being opened or replaced.
    pub store: RwLock<Option<Store>>,
    pub publisher: Publisher,
    pub progress: Progress,
    /// The message that the last trim by any node was to stop at, and when this node learned of it.
    pub last_trim: Mutex<Option<(u64, Instant)>>,
    /// Held while this node trims.
    pub trimming: tokio::sync::Mutex<()>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

pub(crate) struct Node {
    shared: Arc<Shared>,
    runtime: Handle,
    _running: DropGuard,
}

impl Node {
    pub fn start(cluster: Cluster, directory: Directory, settings: Settings) -> Self {
        let (store, last_trim, trimming, stop, tasks) = Default::default();
        let (publisher, progress) = (Publisher::new(), Progress::new());
        let shared = Arc::new(Shared {
            cluster,
            directory,
            settings,
            clock: NodeClock::new(),
            store,
            publisher,
            progress,
            last_trim,
            trimming,
            stop,
            tasks,
        });
        shared.spawn(|node| async move { node.follow().await });
        for _ in 0..IN_FLIGHT {
            shared.spawn(|node| async move { node.publish_all().await });
        }
        shared.spawn(|node| async move { node.watch_health().await });
        shared.spawn(|node| async move { node.expire_all().await });
        shared.spawn(|node| async move { node.trim_when_due().await });
        Self { _running: shared.stop.clone().drop_guard(), shared, runtime: Handle::current() }
    }

    fn call(&self, request: Request, stamp: Stamp) -> Pending<Reply> {
        let (shared, runtime) = (self.shared.clone(), self.runtime.clone());
        Box::pin(async move {
            let served = runtime.spawn(async move { shared.serve(request, stamp).await }).await;
            served.unwrap_or_else(|error| Err(Error::OutcomeUnknown(error.to_string())))
        })
    }
}

impl Backend for Node {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        Self::call(&self, request, stamp)
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        pollster::block_on(self.call(request, stamp))
    }
}

impl Shared {
    fn spawn<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        task: impl FnOnce(Arc<Self>) -> F,
    ) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(task(self.clone())));
    }

    async fn serve(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        let deadline = Instant::now() + REQUEST_TIME;
        match &request {
            Request::Close(_) => return self.close().await.map(Reply::Close),
            _ if self.stop.is_cancelled() => return Err(Error::Closed),
            _ if request.access().effect == Effect::Write => {
                return self.command(request, stamp).await?.reply;
            }
            Request::Purge(_) => return self.trim(request).await.map(Reply::Purge),
            Request::Ready(_) => return self.check_ready().await.map(Reply::Ready),
            Request::GetStats(_) => {
                let trouble = self.barrier(deadline).await.and(self.check_ready().await).err();
                let mut stats = self.local()?.stats().await?;
                stats.write_failure = trouble.map(|trouble| trouble.to_string());
                return Ok(Reply::GetStats(stats));
            }
            Request::Watch(_) | Request::Compact(_) | Request::Verify(_) => {}
            Request::ReadBackup(read) if read.offset > 0 => {}
            _ if self.settings.stale_reads => {}
            _ => self.barrier(deadline).await?,
        }
        self.local()?.backend().call(request, Stamp::default()).await
    }

    pub fn local(&self) -> Result<Store> {
        self.store.read().clone().ok_or_else(|| self.unavailable())
    }

    pub async fn close_local(&self) {
        let store = self.store.write().take();
        if let Some(store) = store
            && let Err(error) = store.close().await
        {
            tracing::warn!(%error, "the store did not close cleanly");
        }
    }

    async fn close(&self) -> Result<()> {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.close_local().await;
        Ok(())
    }

    fn reason(&self) -> String {
        let trouble = self.progress.trouble().unwrap_or("the node is behind".into());
        format!("the cluster did not answer in time: {trouble}")
    }

    fn unavailable(&self) -> Error {
        Error::Unavailable(self.reason())
    }

    /// Waits until this node has applied every write that was acknowledged anywhere before now.
    ///
    /// It sends an empty message through the stream. Asking where the stream ends would not do: a
    /// leader that has been cut off still answers that.
    pub async fn barrier(&self, deadline: Instant) -> Result<()> {
        let passing = async { self.publisher.submit(Vec::new()).await.ok()?.await.ok() };
        timeout_at(deadline, passing)
            .await
            .ok()
            .flatten()
            .map(drop)
            .ok_or_else(|| self.unavailable())
    }

    /// Sends a request through the stream, and waits until this node has applied it.
    pub async fn command(&self, request: Request, mut stamp: Stamp) -> Result<Applied> {
        // JetStream can forget a message that has been trimmed, and store a late copy of it.
        stamp.request_id.get_or_insert_with(|| uuid::Uuid::new_v4().as_u128());
        if let Request::Append(append) = &request {
            limits::check_size("append", append.events.iter().map(Event::size_bytes).sum())?;
        }
        let now = self.settings.clock.as_ref().map_or_else(|| self.clock.now(), |clock| clock());
        let bytes = message::encode(request, stamp, now);
        if bytes.len() > self.most_bytes() {
            return Err(Error::InvalidInput(format!(
                "a request to a cluster has at most {} bytes",
                self.most_bytes()
            )));
        }
        let deadline = Instant::now() + time_for(bytes.len());
        // While there is trouble, a write is held back, so that its failure has a known outcome.
        if self.progress.trouble().is_some() {
            self.barrier(deadline).await?;
        }
        let applied = timeout_at(deadline, self.publisher.submit(bytes))
            .await
            .map_err(|_| self.unavailable())??;
        timeout_at(deadline, applied)
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| Error::OutcomeUnknown(self.reason()))
    }
}
