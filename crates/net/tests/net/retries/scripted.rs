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
    pub key: Option<String>,
    pub has_age: bool,
    pub body: Value,
    pub is_in_batch: bool,
}

pub struct Scripted {
    pub url: String,
    /// An append to the session "held" meets the test here when it arrives.
    pub arrived: Barrier,
    /// It is answered once this is unlocked.
    pub hold: Mutex<()>,
    /// The attempts at each call, by its idempotency key.
    pub seen: Mutex<HashMap<Option<String>, Vec<Seen>>>,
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
        while let Some(request) = Request::read(&mut reader) {
            let response = self.respond(&request);
            if stream.write_all(response.text.as_bytes()).is_err() || response.is_last {
                return;
            }
        }
    }

    fn respond(&self, request: &Request) -> Response {
        if request.operation == "users" {
            return Response::new(200, "[]", false);
        }
        if request.body["key"]["id"] == "held" {
            self.arrived.wait();
            drop(self.hold.lock());
            return Response::new(200, r#""1.1""#, true);
        }
        let calls = request.calls();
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
            return Response { text: text.into(), is_last: true };
        };
        let each = |answer: Value| json!(vec![answer; calls.len()]).to_string();
        let body = match (&reply.body, &reply.error, request.operation.as_str()) {
            (Some(body), ..) => body.clone(),
            // A batch as a whole is refused only before its calls have been read.
            (_, Some(error), "batch") if ![401, 413].contains(&status) => {
                return Response::new(200, &each(json!({"error": error})), is_last);
            }
            (_, Some(error), _) => json!({"error": error}).to_string(),
            (.., "batch") => each(json!({"result": "1.1"})),
            (.., "append") => r#""1.1""#.into(),
            (.., "delete") => "true".into(),
            _ => "[]".into(),
        };
        Response::new(status, &body, is_last)
    }

    /// Returns how many attempts at this call came before.
    fn record(&self, call: &Seen) -> usize {
        let mut seen = self.seen.lock().unwrap();
        let attempts = seen.entry(call.key.clone()).or_default();
        attempts.push(call.clone());
        attempts.len() - 1
    }
}

struct Request {
    operation: String,
    headers: HashMap<String, String>,
    body: Value,
}

impl Request {
    fn read(reader: &mut BufReader<TcpStream>) -> Option<Self> {
        let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let operation = lines.next()?.split(' ').nth(1)?.strip_prefix("/v1/")?.into();
        let headers: HashMap<String, String> = lines
            .filter_map(|line| line.split_once(": ").map(|(name, text)| (name.into(), text.into())))
            .collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        reader.read_exact(&mut body).ok()?;
        Some(Self { operation, headers, body: serde_json::from_slice(&body).unwrap() })
    }

    fn calls(&self) -> Vec<Seen> {
        let in_batch = |call: &Value| Seen {
            key: call["idempotency_key"].as_str().map(Into::into),
            has_age: call["retry_age_ms"].is_u64(),
            body: call["body"].clone(),
            is_in_batch: true,
        };
        match self.body.as_array() {
            Some(calls) => calls.iter().map(in_batch).collect(),
            None => vec![Seen {
                key: self.headers.get("idempotency-key").cloned(),
                has_age: self.headers.contains_key("sessiondb-retry-age-ms"),
                body: self.body.clone(),
                is_in_batch: false,
            }],
        }
    }
}

struct Response {
    text: String,
    /// Whether the connection is closed after it.
    is_last: bool,
}

impl Response {
    fn new(status: u16, body: &str, is_last: bool) -> Self {
        let (connection, length) = (if is_last { "close" } else { "keep-alive" }, body.len());
        let headers =
            format!("location: /v1/moved\r\nconnection: {connection}\r\ncontent-length: {length}");
        Self { text: format!("HTTP/1.1 {status} Scripted\r\n{headers}\r\n\r\n{body}"), is_last }
    }
}
