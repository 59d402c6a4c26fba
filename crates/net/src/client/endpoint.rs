//! Where a server is: how to connect to it, and how to address a request to it.

use std::{ffi::OsStr, fmt, io};

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Uri, client::conn::http1, header, header::HeaderValue};
use hyper_util::rt::TokioIo;
use sessiondb::{Error, Result};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, rustls::pki_types::ServerName};

use crate::{directory::Directory, frames, settings::Settings, tls};

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

pub(super) type Connection = http1::SendRequest<Full<Bytes>>;
pub(super) type HttpRequest = hyper::Request<Full<Bytes>>;

/// Whether [`open`](crate::open) treats this location as a server's URL, and not as a directory.
pub fn is_url(location: impl AsRef<OsStr>) -> bool {
    let text = location.as_ref().to_str();
    text.is_some_and(|text| text.starts_with("http://") || text.starts_with("https://"))
}

#[derive(Clone)]
pub(crate) enum Endpoint {
    Server {
        url: Box<Uri>,
        authorization: Option<HeaderValue>,
        tls: Option<TlsConnector>,
    },
    /// The socket of whichever process holds this directory.
    Holder(Directory),
}

impl Endpoint {
    pub(super) fn parse(url: &str, settings: &Settings) -> Result<Self> {
        // The message does not repeat the URL, in case it has a password in it.
        let url = parse_url(url).ok_or_else(|| {
            Error::InvalidInput(
                "a server's URL is http(s)://HOST:PORT, with no user or query".into(),
            )
        })?;
        let authorization = settings.token.as_deref().map(authorization_header).transpose()?;
        let tls = match url.scheme_str() {
            Some("https") => Some(tls::connector(settings.ca_file.as_deref())?),
            _ => None,
        };
        Ok(Self::Server { url: url.into(), authorization, tls })
    }

    pub(super) async fn connect(&self) -> io::Result<Connection> {
        match self {
            Self::Server { url, tls, .. } => connect_to_server(url, tls.as_ref()).await,
            Self::Holder(directory) => start_http(directory.connect_to_holder().await?).await,
        }
    }

    /// The HTTP request that carries a message of calls.
    pub(super) fn post(&self, message: Bytes) -> HttpRequest {
        let (host, path_prefix, authorization) = match self {
            Self::Server { url, authorization, .. } => {
                let host = url.authority().map_or("", |authority| authority.as_str());
                (host, url.path().trim_end_matches('/'), authorization.as_ref())
            }
            Self::Holder(_) => ("localhost", "", None),
        };
        let mut request = hyper::Request::post(format!("{path_prefix}{}", frames::CALLS_PATH))
            .header(header::HOST, host)
            .header(header::CONTENT_TYPE, frames::CONTENT_TYPE)
            .header(header::CONTENT_LENGTH, message.len());
        if let Some(authorization) = authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        request.body(Full::new(message)).expect("its parts come from a valid URL")
    }

    /// The HTTP request that asks to make a link of its connection. If a proxy drops the two headers
    /// that say so, it is a message with no calls.
    pub(super) fn link_request(&self) -> HttpRequest {
        let mut request = self.post(Bytes::new());
        request.headers_mut().extend(frames::link_headers());
        request
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server { url, .. } => write!(f, "{url}"),
            Self::Holder(directory) => write!(f, "the process that holds {:?}", directory.path()),
        }
    }
}

/// `None` unless `text` is an HTTP or HTTPS URL with no user and no query.
fn parse_url(text: &str) -> Option<Uri> {
    let url: Uri = text.parse().ok()?;
    let has_user = url.authority()?.as_str().contains('@');
    (is_url(text) && !has_user && url.query().is_none()).then_some(url)
}

fn authorization_header(token: &str) -> Result<HeaderValue> {
    HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|_| Error::InvalidInput("the token has a control character".into()))
}

async fn connect_to_server(url: &Uri, tls: Option<&TlsConnector>) -> io::Result<Connection> {
    // A URL has brackets around an IPv6 address.
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let default_port = if tls.is_some() { HTTPS_PORT } else { HTTP_PORT };
    let stream = TcpStream::connect((host, url.port_u16().unwrap_or(default_port))).await?;
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return start_http(stream).await };
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    start_http(tls.connect(name, stream).await?).await
}

async fn start_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<Connection> {
    let (connection, io_task) =
        http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(io_task.with_upgrades());
    Ok(connection)
}
