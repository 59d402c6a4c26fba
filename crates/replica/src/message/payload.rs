//! A message's payload: its commands, one after another, compressed with zstd.
//!
//! Compression pays because NATS writes each byte six times, and encrypts it as often.

use std::cell::RefCell;

use bytes::Bytes;
use sessiondb::Result;
use zstd::bulk::{Compressor, Decompressor};

use super::{command::Command, format1};
use crate::{error::cannot, ids::Order};

/// The most commands that a node puts in one message.
pub(crate) const MAX_COMMANDS: usize = 4096;
const _: () = assert!(MAX_COMMANDS <= Order::MAX_NUMBER);

const ZSTD_LEVEL: i32 = 1;
/// No node puts more than this in one message, so a reader never allocates more.
const MAX_UNCOMPRESSED_BYTES: u64 = 1 << 30;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(ZSTD_LEVEL).expect("the level is valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// The payload for some encoded commands.
pub(crate) fn compress(commands: &[u8]) -> Result<Bytes> {
    let payload = COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(commands));
    payload.map(Bytes::from).map_err(cannot("compress a message"))
}

/// Each command of a payload, or the reason why every node refuses it.
pub(crate) fn read_commands(
    payload: &[u8],
) -> Result<impl Iterator<Item = Result<Command>> + use<>> {
    let stated_bytes = zstd::zstd_safe::get_frame_content_size(payload).ok().flatten().unwrap_or(0);
    let capacity = stated_bytes.min(MAX_UNCOMPRESSED_BYTES) as usize;
    let commands = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(payload, capacity));
    let mut commands = Bytes::from(commands.map_err(cannot("read the stream"))?);
    let is_old = format1::is_format_of(&commands);
    let take_command = if is_old { format1::take_command } else { Command::take_from };
    Ok(std::iter::from_fn(move || take_command(&mut commands)))
}
