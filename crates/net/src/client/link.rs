//! A link: one connection to a server that carries many exchanges at once.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::BytesMut;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::{Notify, mpsc},
    time::timeout,
};
use tokio_util::codec::Decoder;

use crate::frames::{self, Frame, FrameDecoder, FrameKind};

/// A link is given up if the server takes nothing for this long. Its exchanges time out sooner.
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
/// How many times an exchange may wait its full time, while another frame is still arriving.
const MOST_WAITS: usize = 4;

/// Once this is dropped, the connection closes when its last exchange has ended.
pub(super) struct Link(Arc<Traffic>);

/// What the exchanges share with the task that runs the connection.
#[derive(Default)]
struct Traffic {
    state: Mutex<TrafficState>,
    /// Tells the task that it has something to send, or may have to close.
    has_changed: Notify,
    /// How many reads have brought only a part of a frame.
    partial_read_count: AtomicU64,
}

#[derive(Default)]
struct TrafficState {
    unsent: Vec<u8>,
    /// Where the frames of each running exchange go, by its number.
    exchanges: HashMap<u32, mpsc::UnboundedSender<Frame>>,
    last_number: u32,
    /// Whether it takes no new exchanges.
    is_retired: bool,
}

/// A message that has been given to a link, and the frames that answer it.
pub(super) struct Exchange {
    traffic: Arc<Traffic>,
    number: u32,
    frames: mpsc::UnboundedReceiver<Frame>,
}

impl Link {
    pub fn start(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let traffic = Arc::<Traffic>::default();
        tokio::spawn(traffic.clone().run(stream));
        Self(traffic)
    }

    pub fn is_retired(&self) -> bool {
        self.0.lock().is_retired
    }

    /// Sends a message. `None` if the link is retired, and then nothing is sent.
    pub fn begin(&self, message: &[u8]) -> Option<Exchange> {
        let (sender, frames) = mpsc::unbounded_channel();
        let mut state = self.0.lock();
        if state.is_retired {
            return None;
        }
        state.last_number += 1;
        let number = state.last_number;
        state.is_retired = number == u32::MAX;
        state.exchanges.insert(number, sender);
        let write_message = |out: &mut Vec<u8>| out.extend_from_slice(message);
        frames::write_frame(number, FrameKind::Calls, &mut state.unsent, write_message);
        drop(state);
        self.0.has_changed.notify_one();
        Some(Exchange { traffic: self.0.clone(), number, frames })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.0.retire();
    }
}

impl Exchange {
    /// It waits some times `longest_wait` while a large frame is arriving, since its own may be behind that.
    pub async fn next_frame(&mut self, longest_wait: Duration) -> io::Result<Frame> {
        for _ in 0..MOST_WAITS {
            let partial_read_count = self.traffic.partial_read_count.load(Relaxed);
            if let Ok(frame) = timeout(longest_wait, self.frames.recv()).await {
                return frame.ok_or_else(|| io::Error::other("the connection closed"));
            }
            if self.traffic.partial_read_count.load(Relaxed) == partial_read_count {
                break;
            }
        }
        // The connection may be dead, so later calls take another.
        self.traffic.retire();
        Err(io::ErrorKind::TimedOut.into())
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let mut state = self.traffic.lock();
        state.exchanges.remove(&self.number);
        if state.is_retired {
            self.traffic.has_changed.notify_one();
        }
    }
}

impl Traffic {
    async fn run(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite) {
        let (reader, writer) = tokio::io::split(stream);
        // Whatever ends the connection, the exchanges learn only that it has closed.
        let _ = tokio::select! {
            biased;
            ended = self.send_all(writer) => ended,
            ended = self.receive_all(reader) => ended,
        };
        let mut state = self.lock();
        state.is_retired = true;
        state.exchanges.clear();
        state.unsent = Vec::new();
    }

    async fn send_all(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        loop {
            self.has_changed.notified().await;
            let (unsent, is_finished) = {
                let mut state = self.lock();
                (std::mem::take(&mut state.unsent), state.is_retired && state.exchanges.is_empty())
            };
            if is_finished {
                return timeout(WRITE_TIMEOUT, writer.shutdown()).await?;
            }
            let send = async {
                writer.write_all(&unsent).await?;
                writer.flush().await
            };
            timeout(WRITE_TIMEOUT, send).await??;
        }
    }

    async fn receive_all(&self, mut reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut arrived = BytesMut::with_capacity(frames::READ_BYTES);
        let mut decoder = FrameDecoder::for_replies();
        while reader.read_buf(&mut arrived).await? > 0 {
            while let Some(frame) = decoder.decode(&mut arrived)? {
                self.deliver(frame);
            }
            if arrived.is_empty() {
                arrived.reserve(frames::READ_BYTES);
            } else {
                self.partial_read_count.fetch_add(1, Relaxed);
            }
        }
        Ok(())
    }

    fn deliver(&self, frame: Frame) {
        if frame.kind == FrameKind::Closing {
            self.retire();
        } else if let Some(exchange) = self.lock().exchanges.get(&frame.exchange) {
            // An exchange that has timed out no longer listens.
            let _ = exchange.send(frame);
        }
    }

    fn retire(&self) {
        self.lock().is_retired = true;
        self.has_changed.notify_one();
    }

    fn lock(&self) -> MutexGuard<'_, TrafficState> {
        self.state.lock().expect("no thread panics with the lock")
    }
}
