//! Speaks TLS and HTTP on each connection, and lets requests finish when the server shuts down.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::{
    Request,
    body::Incoming,
    header,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use sessiondb::Error;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use super::{
    admission::Admission,
    link::LinkGrant,
    listener::{Listener, Stream},
    response::HttpError,
};
use crate::frames;

/// Connections past the limit get an error response, this many at a time. Further ones are closed.
const MOST_REFUSALS: usize = 64;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the requests under way get to finish when the server shuts down.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);
/// The most that a connection buffers, which also bounds a request's headers.
const BUFFER_BYTES: usize = 256 << 10;

pub(super) struct Connections {
    pub admission: Admission,
    pub tls: Option<TlsAcceptor>,
    /// See [`Limits::stall`](super::Limits::stall).
    pub stall: Duration,
}

impl Connections {
    /// Serves `router` on every connection that is admitted, until the server has shut down.
    pub async fn accept_all(self: Arc<Self>, listener: Listener, router: Router) {
        let tasks = TaskTracker::new();
        let refusals = Arc::new(Semaphore::new(MOST_REFUSALS));
        let stop = self.admission.stop();
        while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
            let stream = match accepted {
                Ok(stream) => stream,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                    continue;
                }
            };
            if let Some(permit) = self.admission.admit().await {
                let serving = self.clone().serve(stream, router.clone());
                tasks.spawn(async {
                    serving.await;
                    drop(permit);
                });
            } else if let Ok(permit) = refusals.clone().try_acquire_owned() {
                let refusing =
                    timeout(REFUSAL_TIMEOUT, self.clone().serve(stream, refusing_router()));
                tasks.spawn(async {
                    let _ = refusing.await;
                    drop(permit);
                });
            }
        }
        drop(listener);
        tasks.close();
        let _ = timeout(DRAIN_TIMEOUT, tasks.wait()).await;
    }

    async fn serve(self: Arc<Self>, stream: Stream, router: Router) {
        match (stream, &self.tls) {
            (Stream::Guest(mut stream), _) => self.serve_http(&mut *stream, router).await,
            (Stream::Tcp(stream), None) => self.serve_http(stream, router).await,
            (Stream::Tcp(stream), Some(tls)) => match timeout(self.stall, tls.accept(stream)).await
            {
                Ok(Ok(stream)) => self.serve_http(stream, router).await,
                _ => tracing::debug!("a TLS handshake failed"),
            },
        }
    }

    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.stall));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.stall).max_buf_size(BUFFER_BYTES);
        let (router, grant) = (TowerToHyperService::new(router), LinkGrant::default());
        let service = service_fn(|mut request: Request<Incoming>| {
            if request.headers().get(header::UPGRADE).is_some_and(|to| to == frames::LINK_PROTOCOL)
            {
                request.extensions_mut().insert(grant.clone());
            }
            router.call(request)
        });
        let mut connection = builder.serve_connection(TokioIo::new(Box::pin(stream)), service);
        tokio::select! {
            biased;
            _ = &mut connection => {}
            () = self.admission.asked_to_finish() => {
                std::pin::Pin::new(&mut connection).graceful_shutdown();
                self.finish_in_time(&mut connection).await;
            }
        }
        if let Some(link) = grant.get() {
            let http1::Parts { io, read_buf, .. } = connection.into_parts();
            let serving = link.serve(io.into_inner(), read_buf, &self.admission, self.stall);
            self.finish_in_time(pin!(serving)).await;
        }
    }

    /// A call may take long, as a purge does. It gets a time limit only when the server shuts down,
    /// and not when a guest's turn is over.
    async fn finish_in_time(&self, mut serving: impl Future + Unpin) {
        if self.admission.stop().run_until_cancelled(&mut serving).await.is_none() {
            let _ = timeout(DRAIN_TIMEOUT, serving).await;
        }
    }
}

/// Answers any request with an error, and closes the connection.
fn refusing_router() -> Router {
    Router::new().fallback(async || {
        let error = Error::Unavailable("the server has too many connections".into());
        ([(header::CONNECTION, "close")], HttpError::from(error))
    })
}
