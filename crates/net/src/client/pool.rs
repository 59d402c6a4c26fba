//! The connections to one server: its link, and those that carry one HTTP request at a time.

use std::{
    fmt::Display,
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use sessiondb::Error;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};
use tokio_util::codec::Decoder;

use super::{
    Failure,
    answer::Answer,
    endpoint::{Connection, Endpoint, HttpRequest},
    link::{Exchange, Link},
};
use crate::{
    frames::{FrameDecoder, MOST_LINK_MESSAGE_BYTES},
    settings::Settings,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a call waits for a free connection, for its answer to begin, and for each part of it.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// The most connections that [`ConnectionPool::reserve`] gives out at once.
const MOST_RESERVED: usize = 64;
/// The most that is read of a response with a failing status.
const MOST_ERROR_BYTES: usize = 1 << 20;
/// The least time between two requests for a link, after one that was granted and one that was not.
const PAUSE_AFTER_LINK: Duration = Duration::from_secs(1);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(60);

pub(crate) struct ConnectionPool {
    endpoint: Endpoint,
    idle: Mutex<Vec<Connection>>,
    reservations: Semaphore,
    /// `None` if each call is to have an HTTP request of its own.
    link: Option<Arc<Mutex<LinkSlot>>>,
}

struct LinkSlot {
    link: Option<Link>,
    /// No link is asked for before this.
    next_request: Instant,
}

impl ConnectionPool {
    pub fn new(endpoint: Endpoint, settings: &Settings) -> Self {
        let slot = LinkSlot { link: None, next_request: Instant::now() };
        Self {
            endpoint,
            idle: Mutex::default(),
            reservations: Semaphore::new(MOST_RESERVED),
            link: settings.is_batching.then(|| Arc::new(Mutex::new(slot))),
        }
    }

    pub(super) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Sends a message on the link. `None` if there is no link, or the message is too large for one.
    pub(super) fn begin_on_link(&self, message: &[u8]) -> Option<Exchange> {
        let slot = self.link.as_ref().filter(|_| message.len() <= MOST_LINK_MESSAGE_BYTES)?;
        lock(slot).link.as_ref()?.begin(message)
    }

    /// Waits until fewer than [`MOST_RESERVED`] calls use a connection, and counts one more.
    pub(super) async fn reserve(&self) -> Result<SemaphorePermit<'_>, Failure> {
        match timeout(CALL_TIMEOUT, self.reservations.acquire()).await {
            Ok(permit) => Ok(permit.expect("the semaphore is never closed")),
            Err(_) => {
                let message = format!("too many calls wait for {}", self.endpoint);
                Err(Failure::Busy(Error::Unavailable(message)))
            }
        }
    }

    /// Posts a message, and adds the frames of the response to `answer`.
    pub(super) async fn post(
        &self,
        message: Bytes,
        longest_wait: Duration,
        answer: &mut Answer,
    ) -> Result<(), Failure> {
        let mut connection = self.take_connection().await.map_err(|error| {
            let message = format!("cannot reach {}: {error}", self.endpoint);
            Failure::Unreachable(Error::Unavailable(message))
        })?;
        let response = connection.send_request(self.endpoint.post(message));
        let response = self.receive(longest_wait, response).await?;
        let status = response.status();
        if !status.is_success() {
            let body = Limited::new(response.into_body(), MOST_ERROR_BYTES).collect();
            let body = self.receive(CALL_TIMEOUT, body).await?;
            lock(&self.idle).push(connection);
            return Err(Failure::of_response(status, &body.to_bytes(), &self.endpoint));
        }
        self.read_frames(response.into_body(), answer).await?;
        self.reuse(connection);
        Ok(())
    }

    /// Waits for something from the server. If it fails or is late, the attempt is lost.
    async fn receive<T>(
        &self,
        longest_wait: Duration,
        arrival: impl Future<Output = Result<T, impl Display>>,
    ) -> Result<T, Failure> {
        match timeout(longest_wait, arrival).await {
            Ok(arrived) => arrived.map_err(|error| Failure::lost(&self.endpoint, error)),
            Err(elapsed) => Err(Failure::lost(&self.endpoint, elapsed)),
        }
    }

    /// An idle connection that is still open, or else a new one.
    async fn take_connection(&self) -> io::Result<Connection> {
        let pop_idle = || lock(&self.idle).pop();
        while let Some(mut connection) = pop_idle() {
            if connection.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        timeout(CONNECT_TIMEOUT, self.endpoint.connect()).await?
    }

    async fn read_frames(&self, mut body: Incoming, answer: &mut Answer) -> Result<(), Failure> {
        let (mut arrived, mut decoder) = (BytesMut::new(), FrameDecoder::for_replies());
        while let Some(chunk) =
            self.receive(CALL_TIMEOUT, body.frame().map(Option::transpose)).await?
        {
            arrived.extend_from_slice(&chunk.into_data().unwrap_or_default());
            while let Some(frame) = decoder.decode(&mut arrived).map_err(Failure::undecodable)? {
                answer.add(frame)?;
            }
        }
        Ok(())
    }

    /// Tries to make a link of a connection that has just worked, or else keeps it for the next POST.
    /// No call waits for a link, so a proxy that does not pass one on costs nothing.
    fn reuse(&self, connection: Connection) {
        match self.link.as_ref().filter(|slot| lock(slot).take_turn_to_ask()).cloned() {
            Some(slot) => {
                let asking =
                    timeout(CALL_TIMEOUT, upgrade(connection, self.endpoint.link_request()));
                tokio::spawn(async move {
                    if let Ok(Some(link)) = asking.await {
                        let next_request = Instant::now() + PAUSE_AFTER_LINK;
                        *lock(&slot) = LinkSlot { link: Some(link), next_request };
                    }
                });
            }
            None => lock(&self.idle).push(connection),
        }
    }
}

impl LinkSlot {
    fn take_turn_to_ask(&mut self) -> bool {
        let now = Instant::now();
        let is_due = self.link.as_ref().is_none_or(Link::is_retired) && now >= self.next_request;
        if is_due {
            self.next_request = now + PAUSE_AFTER_REFUSAL;
        }
        is_due
    }
}

async fn upgrade(mut connection: Connection, request: HttpRequest) -> Option<Link> {
    connection.ready().await.ok()?;
    let response = connection.send_request(request).await.ok()?;
    let link = Link::start(TokioIo::new(hyper::upgrade::on(response).await.ok()?));
    // A gateway may pass the upgrade on, and then carry nothing that is not WebSocket.
    link.begin(&[])?.next_frame(CALL_TIMEOUT).await.ok()?;
    Some(link)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no thread panics with the lock")
}
