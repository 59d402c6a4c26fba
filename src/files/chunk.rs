//! What all files share: a preamble that names the format, then checksummed chunks.

use std::cell::RefCell;

use super::{FileKind, OpenFile};
use crate::{
    Error, Result,
    model::{
        Malformed,
        codec::{self, Decode, Encode},
    },
};

const FORMAT_VERSION: u32 = 1;
pub(crate) const PREAMBLE_BYTES: u64 = 20;
const CHUNK_HEADER_BYTES: usize = 12;
const ZSTD_LEVEL: i32 = 1;
/// No compressed chunk is larger than this when decompressed.
const PLAIN_LIMIT_BYTES: u64 = 2 * crate::limits::APPEND_BYTES as u64;
/// A writer syncs this often, so that the log's syncs never queue behind much of its data.
const SYNC_EVERY_BYTES: usize = 256 << 10;

thread_local! {
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

pub(crate) fn preamble(kind: FileKind) -> Vec<u8> {
    let mut bytes = format!("sdb-{:8}", kind.label()).into_bytes();
    bytes.extend(FORMAT_VERSION.to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Appends a chunk: its length and checksum, their checksum, and `body`.
pub(crate) fn push_chunk(body: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend((body.len() as u32).to_le_bytes());
    out.extend(crc32fast::hash(body).to_le_bytes());
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    out.extend_from_slice(body);
}

/// The little-endian number in the four bytes at `index` times four.
fn word(bytes: &[u8], index: usize) -> u32 {
    u32::from_le_bytes(bytes.as_chunks().0[index])
}

impl OpenFile {
    pub fn check_preamble(&self, kind: FileKind) -> Result<()> {
        let found = self.read(0, PREAMBLE_BYTES as usize)?;
        if found[..12] != preamble(kind)[..12] {
            return Err(Malformed("the file does not start as its kind should").at(&self.path, 0));
        }
        let file = || self.path.clone();
        match word(&found, 3) {
            version if crc32fast::hash(&found[..16]) != word(&found, 4) => {
                let reason = format!("format version {version} fails its checksum");
                Err(Error::Corrupt { file: file(), offset: 0, reason })
            }
            FORMAT_VERSION => Ok(()),
            version => Err(Error::UnknownFormat { file: file(), version }),
        }
    }

    /// The body of the chunk at `offset`, and the offset after it.
    fn read_chunk(&self, offset: u64) -> Result<(Vec<u8>, u64)> {
        let damaged = || Malformed("a chunk fails its checksum").at(&self.path, offset);
        let mut header = [0; CHUNK_HEADER_BYTES];
        self.read_at(offset, &mut header)?;
        if crc32fast::hash(&header[..8]) != word(&header, 2) {
            return Err(damaged());
        }
        let body_offset = offset + CHUNK_HEADER_BYTES as u64;
        let body = self.read(body_offset, word(&header, 0) as usize)?;
        if crc32fast::hash(&body) != word(&header, 1) {
            return Err(damaged());
        }
        let end = body_offset + body.len() as u64;
        Ok((body, end))
    }

    /// The first offset after `offset` at which a chunk's header passes its checksum.
    pub fn next_chunk(&self, offset: u64) -> Result<Option<u64>> {
        let rest = self.read(offset, self.size_bytes()?.saturating_sub(offset) as usize)?;
        let is_header = |header: &[u8]| crc32fast::hash(&header[..8]) == word(header, 2);
        Ok(rest
            .windows(CHUNK_HEADER_BYTES)
            .skip(1)
            .position(is_header)
            .map(|at| offset + 1 + at as u64))
    }

    /// The value in the chunk at `offset`, and the offset after it.
    pub fn read_value<T>(&self, offset: u64) -> Result<(T, u64)>
    where
        T: Decode<()> + for<'a> codec::BorrowDecode<'a, ()>,
    {
        let (body, end) = self.read_chunk(offset)?;
        Ok((codec::decode(&body).map_err(|why| why.at(&self.path, offset))?, end))
    }

    /// The plain bytes of the compressed chunk at `offset`, and the offset after it.
    pub fn read_compressed(&self, offset: u64) -> Result<(Vec<u8>, u64)> {
        let (body, end) = self.read_chunk(offset)?;
        let size = zstd::zstd_safe::get_frame_content_size(&body).ok().flatten();
        let plain = size.filter(|size| *size <= PLAIN_LIMIT_BYTES).and_then(|size| {
            DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(&body, size as usize)).ok()
        });
        let plain = plain.ok_or(Malformed("a chunk cannot be decompressed"));
        Ok((plain.map_err(|why| why.at(&self.path, offset))?, end))
    }
}

/// Writes a new file from start to end.
pub(crate) struct ChunkWriter {
    file: OpenFile,
    written_bytes: u64,
    buffer: Vec<u8>,
    scratch: Vec<u8>,
    zstd: zstd::bulk::Compressor<'static>,
}

impl ChunkWriter {
    pub fn new(file: OpenFile, kind: FileKind) -> Result<Self> {
        let zstd =
            zstd::bulk::Compressor::new(ZSTD_LEVEL).map_err(Error::io("compress", &file.path))?;
        Ok(Self { file, written_bytes: 0, buffer: preamble(kind), scratch: Vec::new(), zstd })
    }

    /// Where the next chunk will start.
    pub fn offset(&self) -> u64 {
        self.written_bytes + self.buffer.len() as u64
    }

    pub fn write_value(&mut self, value: &impl Encode) -> Result<()> {
        self.scratch.clear();
        codec::encode(value, &mut self.scratch);
        self.push_scratch()
    }

    pub fn write_compressed(&mut self, plain: &[u8]) -> Result<()> {
        self.scratch.clear();
        self.scratch.reserve(zstd::compress_bound(plain.len()));
        let compressed = self.zstd.compress_to_buffer(plain, &mut self.scratch);
        compressed.map_err(Error::io("compress", &self.file.path))?;
        self.push_scratch()
    }

    fn push_scratch(&mut self) -> Result<()> {
        push_chunk(&self.scratch, &mut self.buffer);
        if self.buffer.len() >= SYNC_EVERY_BYTES { self.sync() } else { Ok(()) }
    }

    /// Makes all chunks so far durable.
    pub fn sync(&mut self) -> Result<()> {
        self.file.write_at(self.written_bytes, &self.buffer)?;
        self.written_bytes = self.offset();
        self.buffer.clear();
        self.file.sync()
    }
}
