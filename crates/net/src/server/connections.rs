//! Accepts connections, bounds them in number and in time, and drains them.

use std::{io, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use sessiondb::{transport::{ParentOnly}};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::task::TaskTracker;

use super::{State, routes};

/// Connections past the limit are told so, this many at a time. Further ones are closed.
const REFUSALS: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(2);
const DRAIN_TIME: Duration = Duration::from_secs(20);

pub(super) enum Listener {
    Tcp(TcpListener),
    /// With the user id of the directory's owner.
    Unix(ParentOnly<UnixListener>, u32),
}

enum Stream {
    Tcp(TcpStream),
    Unix(ParentOnly<UnixStream>),
}

impl Listener {
    async fn accept(&self) -> io::Result<Stream> {
        match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok(Stream::Tcp(stream))
            }
            Self::Unix(listener, owner) => {
                let stream = ParentOnly::new(listener.accept().await?.0);
                // The socket's mode says the same, but only from a moment after it is bound.
                if ![0, *owner, rustix::process::geteuid().as_raw()]
                    .contains(&stream.peer_cred()?.uid())
                {
                    return Err(io::Error::new(
                        io::ErrorKind::PermissionDenied,
                        "the peer is another user",
                    ));
                }
                Ok(Stream::Unix(stream))
            }
        }
    }
}

pub(super) async fn accept_all(state: Arc<State>, listener: Listener) {
    let (router, tasks) = (routes::router(state.clone()), TaskTracker::new());
    let (permits, refusals) = (
        Arc::new(Semaphore::new(state.server.limits.connections)),
        Arc::new(Semaphore::new(REFUSALS)),
    );
    while let Some(accepted) = state.stop.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok(stream) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        let state = state.clone();
        let permit = match &state.guest_limit {
            Some(limit) => state.stop.run_until_cancelled(limit.admit()).await,
            None => permits.clone().try_acquire_owned().ok(),
        };
        if let Some(permit) = permit {
            let serving = serve(state, stream, router.clone());
            tasks.spawn(async { (serving.await, permit) });
        } else if let Ok(permit) = refusals.clone().try_acquire_owned() {
            let refusing = timeout(REFUSAL_TIME, serve(state, stream, routes::refusal()));
            tasks.spawn(async { (refusing.await, permit) });
        }
    }
    drop(listener);
    tasks.close();
    let _ = timeout(DRAIN_TIME, tasks.wait()).await;
}

async fn serve(state: Arc<State>, stream: Stream, router: Router) {
    match (stream, &state.server.tls) {
        (Stream::Unix(mut stream), _) => speak(&state, &mut *stream, router).await,
        (Stream::Tcp(stream), None) => speak(&state, stream, router).await,
        (Stream::Tcp(stream), Some(tls)) => {
            match timeout(state.server.limits.stall, tls.accept(stream)).await {
                Ok(Ok(stream)) => speak(&state, stream, router).await,
                _ => tracing::debug!("a TLS handshake failed"),
            }
        }
    }
}

async fn speak(state: &State, stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let stall = state.server.limits.stall;
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(stall));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(stall).max_buf_size(256 << 10);
    let (stream, service) = (TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router));
    let mut connection = pin!(builder.serve_connection(stream, service));
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = state.must_make_way() => connection.as_mut().graceful_shutdown(),
    }
    // A guest's call may take long, as a purge does, and is cut short only if the server stops.
    if state.stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        let _ = timeout(DRAIN_TIME, connection).await;
    }
}
