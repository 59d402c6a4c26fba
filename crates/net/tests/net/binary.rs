//! Frames written and read by hand, as `docs/format.md` describes them.

use std::io::Read;

use sessiondb::transport::{self, Request, Stamp};

pub const CALLS: u8 = 1;
pub const PART: u8 = 2;
pub const OUTCOMES: u8 = 3;
pub const CLOSING: u8 = 5;
pub const TOO_LARGE: u8 = 6;

pub fn with_size(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_le_bytes(), bytes].concat()
}

pub fn frame(exchange: u32, kind: u8, body: &[u8]) -> Vec<u8> {
    with_size(&[&exchange.to_le_bytes()[..], &[kind], body].concat())
}

/// A frame's exchange, kind and body. `None` once the connection has closed.
pub fn read_frame(stream: &mut impl Read) -> Option<(u32, u8, Vec<u8>)> {
    let mut size = [0; 8];
    stream.read_exact(&mut size).ok()?;
    let mut frame = vec![0; u64::from_le_bytes(size) as usize];
    stream.read_exact(&mut frame).ok()?;
    Some((u32::from_le_bytes(frame.as_chunks().0[0]), frame[4], frame.split_off(5)))
}

pub fn request_bytes(request: impl Into<Request>) -> Vec<u8> {
    request.into().to_binary()
}

pub fn call(request: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    transport::write_call(Stamp::default(), request, &mut message);
    message
}
