//! The client of a server, or of several that hold the same data.

mod batch;
mod link;
mod retry;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

pub(crate) use link::{Endpoint, Link};
pub(crate) use retry::{Attempt, Outgoing, retry};
use sessiondb::{
    Error, Result,
    op::{Backend, Pending, Reply, Request, Stamp},
};

use crate::{
    Connect,
    process::{PerProcess, detached},
};

#[derive(Clone)]
pub(crate) struct Remote(Arc<Servers>);

struct Servers {
    endpoints: Vec<Endpoint>,
    settings: Connect,
    links: PerProcess<Vec<Arc<Link>>>,
    /// Counts the failures. It picks the server.
    failures: AtomicUsize,
    has_answered: AtomicBool,
    is_closed: AtomicBool,
}

impl Remote {
    pub fn new(urls: &str, settings: Connect) -> Result<Self> {
        let endpoints = urls
            .split(',')
            .map(|url| Endpoint::parse(url.trim(), &settings))
            .collect::<Result<_>>()?;
        let (links, failures, has_answered, is_closed) = Default::default();
        Ok(Self(Arc::new(Servers {
            endpoints,
            settings,
            links,
            failures,
            has_answered,
            is_closed,
        })))
    }

    fn start(&self, request: Request, stamp: Stamp) -> Pending<Reply> {
        let servers = self.0.clone();
        if matches!(request, Request::Close(_)) {
            servers.is_closed.store(true, Relaxed);
            return Box::pin(async { Ok(Reply::Close(())) });
        }
        let call = Outgoing::new(request, stamp);
        detached(async move {
            if servers.is_closed.load(Relaxed) {
                return Err(Error::Closed);
            }
            retry(call, servers.settings.patience, |call| servers.attempt(call)).await
        })
    }
}

impl Servers {
    async fn attempt(&self, call: Outgoing) -> Attempt {
        let link = |endpoint: &Endpoint| Link::new(endpoint.clone(), self.settings.is_batching);
        let links = self.links.get(|| self.endpoints.iter().map(link).collect());
        let failures = self.failures.load(Relaxed);
        let attempt = links[failures % links.len()].attempt(call).await;
        match attempt {
            Attempt::Done(_) => self.has_answered.store(true, Relaxed),
            // A server that has never answered is more likely a wrong address than a restart.
            Attempt::Unreachable(error)
                if !self.has_answered.load(Relaxed) && failures + 1 >= links.len() =>
            {
                self.failures.store(0, Relaxed);
                return Attempt::Blocked(error);
            }
            _ => drop(self.failures.compare_exchange(failures, failures + 1, Relaxed, Relaxed)),
        }
        attempt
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
