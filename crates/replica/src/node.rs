//! Joins the parts of a node, starts their tasks, and serves a [`Store`](sessiondb::Store) with them.

use std::sync::Arc;

use sessiondb::{
    Error, Result,
    op::Pending,
    transport::{Backend, Reply, ReplyInParts, Request, Stamp},
};
use tokio::runtime::Handle;
use tokio_util::sync::DropGuard;

use crate::{
    clock::NodeClock,
    cluster::Cluster,
    directory::Directory,
    follower::Follower,
    health::Health,
    local_store::LocalStore,
    progress::Progress,
    publisher::{PUBLISHING_TASKS, Publisher, Queue},
    router::Router,
    settings::Settings,
    submitter::Submitter,
    tasks::Tasks,
    upkeep::{Expirer, HealthCheck, Trimmer, forget_abandoned_messages},
    waiters::Waiters,
};

pub(crate) struct Node {
    router: Arc<Router>,
    /// The runtime that the node was started on. A caller may be on another, or on none.
    runtime: Handle,
    /// Ends the node's tasks if the node is dropped without having been closed.
    _stop_on_drop: DropGuard,
}

impl Node {
    pub fn start(cluster: Cluster, directory: Directory, settings: Settings) -> Self {
        // The state that the parts share.
        let stream = Arc::new(cluster.stream);
        let backups = Arc::new(cluster.backups);
        let clock = Arc::new(NodeClock::new());
        let health = Arc::new(Health::new());
        let progress = Arc::new(Progress::default());
        let queue = Arc::new(Queue::new());
        let waiters = Arc::new(Waiters::default());
        let store = Arc::new(LocalStore::new(directory, progress.clone(), health.clone()));

        // The parts that a write passes through, in that order.
        let submitter = Arc::new(Submitter {
            queue: queue.clone(),
            stream: stream.clone(),
            health: health.clone(),
            command_clock: settings.clock.clone().unwrap_or_else(|| {
                let clock = clock.clone();
                Arc::new(move || clock.now())
            }),
        });
        let publisher = Arc::new(Publisher {
            queue,
            waiters: waiters.clone(),
            stream: stream.clone(),
            clock: clock.clone(),
            progress: progress.clone(),
            health: health.clone(),
            turn: Default::default(),
        });
        let follower = Follower {
            stream: stream.clone(),
            backups: backups.clone(),
            store: store.clone(),
            waiters: waiters.clone(),
            clock: clock.clone(),
            progress: progress.clone(),
            health: health.clone(),
        };

        // The parts that do upkeep.
        let expirer = Expirer { store: store.clone(), submitter: submitter.clone() };
        let health_check = Arc::new(HealthCheck {
            stream: stream.clone(),
            store: store.clone(),
            submitter: submitter.clone(),
            clock: clock.clone(),
            health,
        });
        let trimmer = Arc::new(Trimmer {
            stream,
            backups,
            store: store.clone(),
            submitter: submitter.clone(),
            clock,
            progress,
            trim_after_bytes: settings.trim_after_bytes,
            purge_after: settings.purge_after,
            trimming: Default::default(),
        });

        let tasks = Tasks::default();
        tasks.spawn(follower.run());
        for _ in 0..PUBLISHING_TASKS {
            tasks.spawn(publisher.clone().run());
        }
        tasks.spawn(health_check.clone().run());
        tasks.spawn(trimmer.clone().run());
        tasks.spawn(forget_abandoned_messages(waiters));
        if settings.clock.is_none() {
            tasks.spawn(expirer.run());
        }

        let _stop_on_drop = tasks.stop_on_drop();
        let stale_reads = settings.stale_reads;
        let router = Router { store, submitter, trimmer, health_check, stale_reads, tasks };
        Self { router: Arc::new(router), runtime: Handle::current(), _stop_on_drop }
    }

    fn serve_on_runtime(&self, request: Request, stamp: Stamp) -> Pending<Reply> {
        let router = self.router.clone();
        self.on_runtime(async move { router.serve(request, stamp).await })
    }

    fn on_runtime<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let runtime = self.runtime.clone();
        Box::pin(async move {
            let served = runtime.spawn(work).await;
            served.unwrap_or_else(|error| Err(Error::OutcomeUnknown(error.to_string())))
        })
    }
}

impl Backend for Node {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        self.serve_on_runtime(request, stamp)
    }

    fn read_in_parts(self: Arc<Self>, request: Request) -> Pending<ReplyInParts> {
        let router = self.router.clone();
        self.on_runtime(async move { router.read_in_parts(request).await })
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        pollster::block_on(self.serve_on_runtime(request, stamp))
    }
}
