//! The backend of a store that is opened by URL. It uses one server until that fails, and then the next.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use sessiondb::{
    Error, Result,
    op::Pending,
    transport::{Backend, Reply, Request, Stamp},
};

use super::{
    Attempt, BatchQueue, Call, ConnectionPool, Endpoint, Failure, Route, dispatch, is_answered,
    send,
};
use crate::{per_process::PerProcess, settings::Settings};

pub(crate) struct RemoteBackend {
    endpoints: Vec<Endpoint>,
    settings: Settings,
    /// A forked child cannot use its parent's connections.
    servers: PerProcess<ServerList>,
    /// A forked child does go on from what its parent had learned.
    health: Arc<Health>,
    is_closed: AtomicBool,
}

impl RemoteBackend {
    /// `urls` has commas between them. Nothing connects until the first call.
    pub fn new(urls: &str, settings: Settings) -> Result<Self> {
        let endpoints = urls
            .split(',')
            .map(|url| Endpoint::parse(url.trim(), &settings))
            .collect::<Result<_>>()?;
        Ok(Self {
            endpoints,
            settings,
            servers: PerProcess::new(),
            health: Arc::default(),
            is_closed: AtomicBool::new(false),
        })
    }

    fn start(&self, request: Request, stamp: Stamp) -> Pending<Reply> {
        if matches!(request, Request::Close(_)) {
            self.is_closed.store(true, Relaxed);
            return Box::pin(async { Ok(Reply::Close(())) });
        }
        if self.is_closed.load(Relaxed) {
            return Box::pin(async { Err(Error::Closed) });
        }
        let server_at = |endpoint| RemoteServer::new(endpoint, &self.settings);
        let servers = self.servers.get_or_make(|| ServerList {
            servers: self.endpoints.iter().map(server_at).collect(),
            settings: self.settings.clone(),
            health: self.health.clone(),
        });
        dispatch(servers, Call::new(request, stamp))
    }
}

impl Backend for RemoteBackend {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        self.start(request, stamp)
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        pollster::block_on(self.start(request, stamp))
    }
}

/// What the attempts so far have shown about the servers.
#[derive(Default)]
struct Health {
    /// How often the client has moved on to the next server. This picks the server that is in use.
    failover_count: AtomicUsize,
    has_any_answered: AtomicBool,
}

struct RemoteServer {
    pool: ConnectionPool,
    queue: Arc<BatchQueue>,
}

impl RemoteServer {
    fn new(endpoint: &Endpoint, settings: &Settings) -> Self {
        Self { pool: ConnectionPool::new(endpoint.clone(), settings), queue: Arc::default() }
    }
}

struct ServerList {
    servers: Vec<RemoteServer>,
    settings: Settings,
    health: Arc<Health>,
}

impl ServerList {
    fn server_after(&self, failover_count: usize) -> &RemoteServer {
        &self.servers[failover_count % self.servers.len()]
    }
}

impl Route for ServerList {
    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn batch_queue(&self) -> &Arc<BatchQueue> {
        &self.server_after(self.health.failover_count.load(Relaxed)).queue
    }

    async fn attempt(&self, calls: &[Call]) -> Vec<Attempt> {
        let Health { failover_count, has_any_answered } = &*self.health;
        let failovers = failover_count.load(Relaxed);
        let mut attempts = send(&self.server_after(failovers).pool, calls).await;
        let Some(failure) = attempts.iter().find(|attempt| !is_answered(attempt)) else {
            has_any_answered.store(true, Relaxed);
            return attempts;
        };
        let has_tried_all = failovers + 1 >= self.servers.len();
        if matches!(failure, Err(Failure::Unreachable(_)))
            && has_tried_all
            && !has_any_answered.load(Relaxed)
        {
            // If no server has ever answered, a wrong address is more likely than a restart. So the
            // calls fail at once, and the next call starts again from the first server.
            failover_count.store(0, Relaxed);
            for attempt in &mut attempts {
                if let Err(Failure::Unreachable(error)) = attempt {
                    *attempt = Err(Failure::Blocked(error.clone()));
                }
            }
        } else {
            // Of the calls that see the same server fail, only the first moves on to the next.
            let _ = failover_count.compare_exchange(failovers, failovers + 1, Relaxed, Relaxed);
        }
        attempts
    }
}
