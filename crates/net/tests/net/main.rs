//! The server and the shared directory, on real sockets.

#![allow(clippy::unwrap_used)]

mod behaviour;
mod binary;
mod changes;
mod guards;
mod links;
mod long_replies;
mod nginx;
mod old_release;
mod retries;
mod sharing;
mod suite;

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use sessiondb::{Options, SessionKey, Store, disk::MemoryDisk};
use sessiondb_net::{
    Connect,
    server::{Server, Token},
};

const TOKEN: &str = "the-token-for-everything";

fn key(id: &str) -> SessionKey {
    SessionKey::new("app", "user", id)
}

fn searchable_store() -> Store {
    sessiondb_search::with_search(Options::new()).open_on(MemoryDisk::default()).unwrap()
}

/// A server on a free loopback port. It stops when this is dropped.
struct Running {
    address: SocketAddr,
    _runtime: tokio::runtime::Runtime,
}

impl Running {
    fn plain(store: &Store) -> Self {
        Self::start(Server::new(store.clone(), vec![Token::new(TOKEN)]).unwrap())
    }

    fn start(server: Server) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(server.serve(listener, std::future::pending()));
        Self { address, _runtime: runtime }
    }

    fn client(&self) -> Store {
        Connect::new().token(TOKEN).open(format!("http://{}", self.address)).unwrap()
    }

    /// Sends these bytes, and leaves the connection open.
    fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    /// The status and the body. An empty body makes it a GET.
    fn ask(&self, path: &str, headers: &str, body: &str) -> (u16, String) {
        let (method, length) = (if body.is_empty() { "GET" } else { "POST" }, body.len());
        response(self.send(&format!("{method} {path} HTTP/1.1\r\nhost: x\r\nconnection: close\r\n{headers}content-length: {length}\r\n\r\n{body}")))
    }
}

fn bearer(token: &str) -> String {
    format!("authorization: Bearer {token}\r\n")
}

fn response(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    // A server that refuses a body may reset the connection after its answer.
    let _ = stream.read_to_string(&mut text);
    (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.into())
}
