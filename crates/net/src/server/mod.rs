//! Serves a store over HTTP and JSON.

mod auth;
mod calls;
mod connections;
mod follow;
mod guest_limit;
mod idempotency;
mod json_digest;
mod metrics;
mod openapi;
mod routes;

use std::{collections::HashSet, path::Path, sync::Arc, time::Duration};

pub use auth::Token;

use connections::Listener;
use guest_limit::GuestLimit;
use sessiondb::{Error, Result, Store, transport::{ParentOnly}};
use tokio::{
    net::{TcpListener, UnixListener},
    sync::Semaphore,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        self,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};
use tokio_util::sync::CancellationToken;

/// What a server takes on. Past these it refuses at once.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The largest request. The default fits the largest append in base64.
    pub body_bytes: usize,
    /// All the requests that are being read or served.
    pub pending_bytes: usize,
    /// Open connections.
    pub connections: usize,
    /// How long a connection may be idle, or stall while it sends or takes anything.
    pub stall: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 96 << 20,
            pending_bytes: 512 << 20,
            connections: 900,
            stall: Duration::from_secs(30),
        }
    }
}

/// A server that has not started.
#[must_use]
pub struct Server {
    store: Store,
    /// `None` where only the store's owner can connect.
    tokens: Option<Vec<Token>>,
    tls: Option<TlsAcceptor>,
    limits: Limits,
}

/// What every request of a running server shares.
struct State {
    server: Server,
    pending: Semaphore,
    metrics: Option<metrics::Metrics>,
    stop: CancellationToken,
    recent_keys: idempotency::RecentKeys,
    /// Where the callers are the guests of a directory.
    guest_limit: Option<Arc<GuestLimit>>,
}

impl State {
    /// Ends when a connection, or a call that only waits, should make way: the server is stopping, or
    /// another guest needs its place.
    async fn must_make_way(&self) {
        match &self.guest_limit {
            Some(limit) => drop(self.stop.run_until_cancelled(limit.turn_ends()).await),
            None => self.stop.cancelled().await,
        }
    }
}

impl Server {
    /// A server that takes requests with any of these tokens.
    pub fn new(store: Store, tokens: Vec<Token>) -> Result<Self> {
        tokens.iter().try_for_each(Token::check)?;
        if HashSet::<_>::from_iter(tokens.iter().map(|token| &token.secret)).len() < tokens.len() {
            return Err(Error::InvalidInput("one token is given twice, so it is unclear what it allows (SESSIONDB_TOKEN counts too)".into()));
        }
        Ok(Self { store, tokens: Some(tokens), tls: None, limits: Limits::default() })
    }

    /// Serves HTTPS, with a certificate chain and a private key from PEM files.
    pub fn tls(self, certificates: &Path, key: &Path) -> Result<Self> {
        let unusable = |path: &Path, error: &dyn std::fmt::Display| {
            Error::InvalidInput(format!("cannot use {path:?}: {error}"))
        };
        let chain = CertificateDer::pem_file_iter(certificates).and_then(Iterator::collect);
        let chain = chain.map_err(|error| unusable(certificates, &error))?;
        let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, &error))?;
        let config = rustls::ServerConfig::builder_with_provider(crate::wire::crypto())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, private))
            .map_err(|error| unusable(certificates, &error))?;
        Ok(Self { tls: Some(Arc::new(config).into()), ..self })
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Serves until `shutdown` completes, and then until the requests under way have been answered.
    pub async fn serve(self, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        let stop = CancellationToken::new();
        let serving =
            self.run(Listener::Tcp(listener), Some(metrics::Metrics::new()), stop.clone());
        let stopping = async {
            shutdown.await;
            stop.cancel();
        };
        tokio::join!(serving, stopping);
    }

    /// Serves the other processes of the store's owner, who need no token and have no size limit.
    pub(crate) fn for_owner(
        store: Store,
        listener: ParentOnly<UnixListener>,
        owner: u32,
        stop: CancellationToken,
    ) -> impl Future<Output = ()> {
        let (body_bytes, pending_bytes) = (u32::MAX as usize, u32::MAX as usize);
        let limits = Limits { body_bytes, pending_bytes, ..Limits::default() };
        let server = Self { store, tokens: None, tls: None, limits };
        server.run(Listener::Unix(listener, owner), None, stop)
    }

    async fn run(
        self,
        listener: Listener,
        metrics: Option<metrics::Metrics>,
        stop: CancellationToken,
    ) {
        let pending = Semaphore::new(self.limits.pending_bytes.max(self.limits.body_bytes));
        let guest_limit = matches!(listener, Listener::Unix(..)).then(GuestLimit::of_process);
        let state = State {
            server: self,
            pending,
            metrics,
            stop,
            recent_keys: Default::default(),
            guest_limit,
        };
        connections::accept_all(Arc::new(state), listener).await;
    }
}
