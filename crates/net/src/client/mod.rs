//! The client of a server, or of several that hold the same data.

mod batch;
mod link;
mod retry;
mod route;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

pub(crate) use link::{Endpoint, Link};
pub(crate) use retry::{Attempt, Outgoing, SAME_BYTES_PREFIX};
pub(crate) use route::{Route, Waiting, start};
use sessiondb::{Error, Result, transport::{Backend, Reply, Request, Stamp}, op::{Pending}};

use crate::{Connect, process::PerProcess};

pub(crate) struct Remote {
    endpoints: Vec<Endpoint>,
    settings: Connect,
    servers: PerProcess<Servers>,
    health: Arc<Health>,
    is_closed: AtomicBool,
}

/// What is known of the servers. A forked child goes on from what its parent knew.
#[derive(Default)]
struct Health {
    /// Counts the failures. It picks the server.
    failures: AtomicUsize,
    has_answered: AtomicBool,
}

/// One process's links to the servers.
struct Servers {
    links: Vec<(Link, Arc<Waiting>)>,
    settings: Connect,
    health: Arc<Health>,
}

impl Remote {
    pub fn new(urls: &str, settings: Connect) -> Result<Self> {
        let endpoints = urls
            .split(',')
            .map(|url| Endpoint::parse(url.trim(), &settings))
            .collect::<Result<_>>()?;
        let (servers, health, is_closed) = Default::default();
        Ok(Self { endpoints, settings, servers, health, is_closed })
    }

    fn start(&self, request: Request, stamp: Stamp) -> Pending<Reply> {
        if matches!(request, Request::Close(_)) {
            self.is_closed.store(true, Relaxed);
            return Box::pin(async { Ok(Reply::Close(())) });
        }
        if self.is_closed.load(Relaxed) {
            return Box::pin(async { Err(Error::Closed) });
        }
        let servers = self.servers.get(|| {
            let links =
                self.endpoints.iter().map(|at| (Link::new(at.clone()), Arc::default())).collect();
            Servers { links, settings: self.settings.clone(), health: self.health.clone() }
        });
        start(servers, Outgoing::new(request, stamp))
    }
}

impl Route for Servers {
    fn settings(&self) -> &Connect {
        &self.settings
    }

    fn waiting(&self) -> &Arc<Waiting> {
        &self.links[self.health.failures.load(Relaxed) % self.links.len()].1
    }

    async fn attempt(self: &Arc<Self>, calls: &[Outgoing]) -> Vec<Attempt> {
        let failures = self.health.failures.load(Relaxed);
        let attempts = self.links[failures % self.links.len()].0.attempt(calls).await;
        match attempts.iter().find(|attempt| !attempt.is_done()) {
            None => self.health.has_answered.store(true, Relaxed),
            // A server that has never answered is more likely a wrong address than a restart.
            Some(Attempt::Unreachable(error))
                if !self.health.has_answered.load(Relaxed) && failures + 1 >= self.links.len() =>
            {
                self.health.failures.store(0, Relaxed);
                let block = |attempt: &Attempt| match attempt {
                    Attempt::Unreachable(_) => Attempt::Blocked(error.clone()),
                    other => other.clone(),
                };
                return attempts.iter().map(block).collect();
            }
            _ => drop(self.health.failures.compare_exchange(
                failures,
                failures + 1,
                Relaxed,
                Relaxed,
            )),
        }
        attempts
    }
}

impl Backend for Remote {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        self.start(request, stamp)
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        pollster::block_on(self.start(request, stamp))
    }
}
