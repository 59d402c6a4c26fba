//! The connections to one server, and one attempt at a call over them.

use std::{
    io,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::{BodyExt, Full};
use hyper::{StatusCode, Uri, client::conn::http1, header, header::HeaderValue};
use hyper_util::rt::TokioIo;
use sessiondb::{Error, Result, transport::{Reply, Request, Stamp}};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        self,
        pki_types::{CertificateDer, ServerName, pem::PemObject},
    },
};

use super::{Attempt, Outgoing, batch};
use crate::{Connect, place::Place, process::offload, wire};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long an ordinary call may take, beside a second for each `BYTES_A_SECOND` of its body.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const BYTES_A_SECOND: usize = 256 << 10;
const CONNECTIONS: usize = 64;

#[derive(Clone)]
pub(crate) enum Endpoint {
    Tcp {
        url: Box<Uri>,
        token: Option<HeaderValue>,
        tls: Option<TlsConnector>,
    },
    /// The socket of whoever holds this directory.
    Directory(Place),
}

impl Endpoint {
    pub fn parse(url: &str, settings: &Connect) -> Result<Self> {
        // The text is not repeated, in case it has a password in it.
        let invalid = || {
            Error::InvalidInput(
                "a server's URL is http(s)://HOST:PORT, with no user or query".into(),
            )
        };
        let is_plain = |url: &Uri| {
            url.query().is_none() && url.authority().is_some_and(|at| !at.as_str().contains('@'))
        };
        let url: Uri = url
            .parse()
            .ok()
            .filter(|parsed| crate::is_url(url) && is_plain(parsed))
            .ok_or_else(invalid)?;
        let token = settings
            .token
            .as_ref()
            .map(|token| HeaderValue::try_from(format!("Bearer {}", token.trim())));
        let token = token
            .transpose()
            .map_err(|_| Error::InvalidInput("the token has a control character".into()))?;
        let tls = (url.scheme_str() == Some("https"))
            .then(|| connector(settings.ca_file.as_deref()))
            .transpose()?;
        Ok(Self::Tcp { url: url.into(), token, tls })
    }

    async fn connect(&self) -> io::Result<Sender> {
        let (url, tls) = match self {
            Self::Directory(place) => return handshake(place.connect().await?).await,
            Self::Tcp { url, tls, .. } => (url, tls),
        };
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let stream = TcpStream::connect((
            host,
            url.port_u16().unwrap_or(if tls.is_some() { 443 } else { 80 }),
        ))
        .await?;
        stream.set_nodelay(true)?;
        let Some(tls) = tls else { return handshake(stream).await };
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        handshake(tls.connect(name, stream).await?).await
    }

    fn request(&self, operation: &str, body: Bytes, stamp: Stamp) -> hyper::Request<Full<Bytes>> {
        let (host, prefix, token) = match self {
            Self::Tcp { url, token, .. } => (
                url.authority().map_or("", |at| at.as_str()),
                url.path().trim_end_matches('/'),
                token.clone(),
            ),
            Self::Directory(_) => ("localhost", "", None),
        };
        let mut request =
            hyper::Request::post(format!("{prefix}/v1/{operation}")).header(header::HOST, host);
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, token);
        }
        if let Some(id) = stamp.request_id {
            request = request.header(wire::REQUEST_ID_HEADER, format!("{id:032x}"));
        }
        if let Some(age) = stamp.first_sent_ago {
            request = request.header(wire::RETRY_AGE_HEADER, age.as_millis() as u64);
        }
        request.body(Full::new(body)).expect("its parts come from a valid URL")
    }

    fn describe(&self) -> String {
        match self {
            Self::Tcp { url, .. } => url.to_string(),
            Self::Directory(place) => format!("the process that holds {:?}", place.path()),
        }
    }
}

fn connector(ca_file: Option<&Path>) -> Result<TlsConnector> {
    let mut roots = rustls::RootCertStore::empty();
    let unreadable =
        |error| Error::InvalidInput(format!("cannot read certificates from {ca_file:?}: {error}"));
    roots.add_parsable_certificates(match ca_file {
        Some(path) => {
            CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(unreadable)?
        }
        None => rustls_native_certs::load_native_certs().certs,
    });
    let config = rustls::ClientConfig::builder_with_provider(wire::crypto());
    let config = config.with_safe_default_protocol_versions().expect("ring has them");
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
}

type Sender = http1::SendRequest<Full<Bytes>>;

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<Sender> {
    let (sender, connection) =
        http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

/// Whether it takes as long as the store is large.
fn is_long(request: &Request) -> bool {
    use Request::{Compact, Purge, ReadBackup, Verify};
    matches!(request, Compact(_) | Purge(_) | Verify(_) | ReadBackup(_))
}

pub(crate) struct Link {
    endpoint: Endpoint,
    idle: Mutex<Vec<Sender>>,
    busy: Semaphore,
}

impl Link {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, idle: Mutex::default(), busy: Semaphore::new(CONNECTIONS) }
    }

    /// Makes one attempt at each of `calls`, of which several are all writes.
    pub async fn attempt(&self, calls: &[Outgoing]) -> Vec<Attempt> {
        if let [call] = calls {
            return vec![self.attempt_alone(call).await];
        }
        match batch::send(self, calls).await {
            Ok(attempts) => attempts,
            // The batch may be too large for the server or a proxy, where each write is not.
            Err(Attempt::Blocked(_)) => {
                join_all(calls.iter().map(|call| self.attempt_alone(call))).await
            }
            Err(attempt) => vec![attempt; calls.len()],
        }
    }

    async fn attempt_alone(&self, call: &Outgoing) -> Attempt {
        // Calls that wait must not take the connections that others need.
        let is_waiting = is_long(&call.request) || matches!(call.request, Request::Watch(_));
        let Ok(_room) = timeout(CALL_TIMEOUT, self.busy.acquire_many((!is_waiting).into())).await
        else {
            return Attempt::Refused(Error::Unavailable(format!(
                "too many calls wait for {}",
                self.endpoint.describe()
            )));
        };
        let (name, stamp) = (call.request.name(), call.stamp());
        match self.exchange(name, call.body.clone(), stamp, is_long(&call.request)).await {
            Ok(body) => {
                let decoded = offload(body.len() > 1 << 20, move || {
                    Reply::from_json(name, &String::from_utf8_lossy(&body))
                });
                Attempt::Done(decoded.await.map_err(|error| {
                    Error::OutcomeUnknown(format!("the reply makes no sense: {error}"))
                }))
            }
            Err(attempt) => attempt,
        }
    }

    /// Sends a request, and returns the body of a successful response.
    pub(super) async fn exchange(
        &self,
        operation: &str,
        body: Bytes,
        stamp: Stamp,
        is_long: bool,
    ) -> Result<Bytes, Attempt> {
        let mut sender = self.sender().await.map_err(|error| {
            Attempt::Unreachable(Error::Unavailable(format!(
                "cannot reach {}: {error}",
                self.endpoint.describe()
            )))
        })?;
        let lost = |reason: &dyn std::fmt::Display| {
            Attempt::Lost(format!("no answer from {}: {reason}", self.endpoint.describe()))
        };
        let limit = if is_long {
            Duration::MAX
        } else {
            CALL_TIMEOUT + Duration::from_secs((body.len() / BYTES_A_SECOND) as u64)
        };
        let response =
            timeout(limit, sender.send_request(self.endpoint.request(operation, body, stamp)))
                .await;
        let (head, mut incoming) =
            response.map_err(|error| lost(&error))?.map_err(|error| lost(&error))?.into_parts();
        let mut body = Vec::new();
        while let Some(frame) =
            timeout(CALL_TIMEOUT, incoming.frame()).await.map_err(|error| lost(&error))?
        {
            body.extend_from_slice(
                &frame.map_err(|error| lost(&error))?.into_data().unwrap_or_default(),
            );
        }
        self.idle.lock().expect("no holder panics").push(sender);
        if head.status.is_success() {
            return Ok(body.into());
        }
        let said = format!("{} answered {}", self.endpoint.describe(), head.status);
        Err(match serde_json::from_slice(&body) {
            Ok(wire::Answer::Error(problem)) if head.status == StatusCode::PAYLOAD_TOO_LARGE => {
                Attempt::Blocked(problem.detail)
            }
            Ok(wire::Answer::Error(problem)) => Err(problem.detail).into(),
            // A proxy has answered. One that failed may have passed the request on.
            _ if head.status.is_server_error() => lost(&head.status),
            _ if matches!(
                head.status,
                StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
            ) =>
            {
                Attempt::Refused(Error::Unavailable(said))
            }
            _ => Attempt::Blocked(Error::InvalidInput(said)),
        })
    }

    async fn sender(&self) -> io::Result<Sender> {
        loop {
            let Some(mut sender) = self.idle.lock().expect("no holder panics").pop() else { break };
            if sender.ready().await.is_ok() {
                return Ok(sender);
            }
        }
        timeout(CONNECT_TIMEOUT, self.endpoint.connect()).await?
    }
}
