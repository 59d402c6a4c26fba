//! A server that answers each attempt as a script says, and records what it was sent.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Barrier, Mutex},
    thread,
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};
use sessiondb::{
    Version,
    transport::{self, Part, Request},
};

use crate::binary::{OUTCOMES, PART, frame, with_size};

/// What one attempt meets. `tests/fixtures/README.md` describes the fields.
#[derive(Clone, Deserialize)]
pub struct Reply {
    status: Option<u16>,
    body: Option<String>,
    error: Option<Value>,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fault {
    CloseWithoutAnswer,
    CloseInBody,
    StopListening,
}

impl Reply {
    pub fn is_down(&self) -> bool {
        self.fault == Some(Fault::StopListening)
    }
}

/// One attempt at one call, as it arrived.
#[derive(Debug, Clone)]
pub struct Seen {
    pub key: Option<u128>,
    pub has_age: bool,
    pub body: Vec<u8>,
    pub is_in_batch: bool,
}

pub struct Scripted {
    pub url: String,
    /// An append to the session "held" meets the test here when it arrives.
    pub arrived: Barrier,
    /// It is answered once this is unlocked.
    pub hold: Mutex<()>,
    /// The attempts at each call, by its request id.
    pub seen: Mutex<HashMap<Option<u128>, Vec<Seen>>>,
    script: Vec<Reply>,
    listener: Mutex<Option<TcpListener>>,
}

impl Scripted {
    /// The script's last reply repeats. `users` is always answered, outside the script.
    pub fn start(script: Vec<Reply>) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let server = Arc::new(Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            arrived: Barrier::new(2),
            hold: Mutex::default(),
            seen: Mutex::default(),
            script,
            listener: Mutex::new(Some(listener)),
        });
        let weak = Arc::downgrade(&server);
        thread::spawn(move || {
            while let Some(server) = weak.upgrade() {
                let accepted = server.listener.lock().unwrap().as_ref().map(TcpListener::accept);
                match accepted {
                    Some(Ok((stream, _))) => drop(thread::spawn(move || server.serve(stream))),
                    _ => thread::sleep(Duration::from_millis(5)),
                }
            }
        });
        server
    }

    fn serve(&self, mut stream: TcpStream) {
        stream.set_nonblocking(false).unwrap();
        let mut reader = BufReader::new(stream.try_clone().unwrap());
        while let Some(calls) = read_calls(&mut reader) {
            let response = self.respond(&calls);
            if stream.write_all(&response.bytes).is_err() || response.is_last {
                return;
            }
        }
    }

    fn respond(&self, calls: &[Seen]) -> Response {
        // A request for a link has no calls. This server grants none.
        let Some(first) = calls.first() else { return Response::new(200, b"", false) };
        let request = Request::from_binary(&first.body.clone().into()).unwrap();
        let each = |outcome: Vec<u8>| frame(0, OUTCOMES, &outcome.repeat(calls.len()));
        let success = each(success_of(&request));
        match &request {
            Request::Users(_) => return Response::new(200, &success, false),
            Request::Append(append) if append.key.id() == "held" => {
                self.arrived.wait();
                drop(self.hold.lock());
                return Response::new(200, &success, true);
            }
            _ => {}
        }
        let index = calls.iter().map(|call| self.record(call)).max().unwrap();
        let is_last = self.script.get(index + 1).is_some_and(Reply::is_down);
        if is_last {
            *self.listener.lock().unwrap() = None;
        }
        let reply = &self.script[index.min(self.script.len() - 1)];
        let Some(status) = reply.status else {
            let is_in_body = reply.fault == Some(Fault::CloseInBody);
            let text =
                if is_in_body { "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n[" } else { "" };
            return Response { bytes: text.into(), is_last: true };
        };
        let failure = |json: &str| each([vec![0], with_size(json.as_bytes())].concat());
        let error = reply.error.as_ref().map(|error| json!({"error": error}).to_string());
        let (status, body) = match (&reply.body, error) {
            // A reply that fails after it has begun.
            (Some(body), _) if let Some((_, error)) = body.split_once('\n') => {
                let mut part = Vec::new();
                Part::Events(Vec::new()).write_binary(&mut part);
                (status, [frame(0, PART, &part), failure(error)].concat())
            }
            (Some(body), _) => (status, body.clone().into()),
            // A message as a whole is refused only before its calls have been read.
            (_, Some(error)) if [401, 413].contains(&status) => (status, error.into()),
            (_, Some(error)) => (200, failure(&error)),
            (None, None) => (status, success),
        };
        Response::new(status, &body, is_last)
    }

    /// Returns how many attempts at this call came before.
    fn record(&self, call: &Seen) -> usize {
        let mut seen = self.seen.lock().unwrap();
        let attempts = seen.entry(call.key).or_default();
        attempts.push(call.clone());
        attempts.len() - 1
    }
}

/// The outcome of a request that has succeeded.
fn success_of(request: &Request) -> Vec<u8> {
    let reply = match request {
        Request::Append(_) => transport::Reply::Append(Version::default()),
        Request::Delete(_) => transport::Reply::Delete(true),
        _ => transport::Reply::Apps(Vec::new()),
    };
    let mut bytes = Vec::new();
    reply.write_binary(&mut bytes);
    [vec![1], with_size(&bytes)].concat()
}

/// The calls in the next HTTP request.
fn read_calls(reader: &mut BufReader<TcpStream>) -> Option<Vec<Seen>> {
    let lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<_> = lines.collect();
    let size_bytes = head.iter().find_map(|line| line.strip_prefix("content-length: "))?;
    let mut body = vec![0; size_bytes.parse().unwrap()];
    reader.read_exact(&mut body).ok()?;
    let mut message = body.into();
    let calls: Vec<_> = std::iter::from_fn(|| transport::take_call(&mut message).ok()).collect();
    let seen = calls.iter().map(|(stamp, request)| Seen {
        key: stamp.request_id,
        has_age: stamp.first_sent_ago.is_some(),
        body: request.to_vec(),
        is_in_batch: calls.len() > 1,
    });
    Some(seen.collect())
}

struct Response {
    bytes: Vec<u8>,
    /// Whether the connection is closed after it.
    is_last: bool,
}

impl Response {
    fn new(status: u16, body: &[u8], is_last: bool) -> Self {
        let (connection, length) = (if is_last { "close" } else { "keep-alive" }, body.len());
        let headers =
            format!("location: /v1/moved\r\nconnection: {connection}\r\ncontent-length: {length}");
        let head = format!("HTTP/1.1 {status} Scripted\r\n{headers}\r\n\r\n");
        Self { bytes: [head.as_bytes(), body].concat(), is_last }
    }
}
