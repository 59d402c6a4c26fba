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

pub(crate) const PREAMBLE_BYTES: u64 = 20;
/// The unit in which a disk loses data.
pub(crate) const SECTOR_BYTES: u64 = 4096;
const CHUNK_HEADER_BYTES: usize = 12;
const FAILS_CHECKSUM: Malformed = Malformed("a chunk fails its checksum");
const NOT_COMPRESSED: Malformed = Malformed("a chunk cannot be decompressed");
const ZSTD_LEVEL: i32 = 1;
/// No compressed chunk is larger than this when decompressed.
const PLAIN_LIMIT_BYTES: u64 = 2 * crate::limits::APPEND_BYTES as u64;
/// A writer syncs this often, so that the log's syncs never queue behind much of its data.
const SYNC_EVERY_BYTES: usize = 256 << 10;

/// The formats that this release can read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Format {
    /// Opening a store migrates such files.
    One,
    /// The one that it writes.
    Two,
}

thread_local! {
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

pub(crate) fn preamble(kind: FileKind) -> Vec<u8> {
    let mut bytes = format!("sdb-{:8}", kind.label()).into_bytes();
    bytes.extend(2_u32.to_le_bytes());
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
    pub fn check_preamble(&self, kind: FileKind) -> Result<Format> {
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
            1 => Ok(Format::One),
            2 => Ok(Format::Two),
            version => Err(Error::UnknownFormat { file: file(), version }),
        }
    }

    /// The whole chunk at `offset`, whose body has not been checked yet.
    fn read_chunk(&self, offset: u64) -> Result<Vec<u8>> {
        let mut header = [0; CHUNK_HEADER_BYTES];
        self.read_at(offset, &mut header)?;
        if !is_header(&header) {
            return Err(FAILS_CHECKSUM.at(&self.path, offset));
        }
        self.read_chunk_of_size(offset, CHUNK_HEADER_BYTES + word(&header, 0) as usize)
    }

    fn read_chunk_of_size(&self, offset: u64, size_bytes: usize) -> Result<Vec<u8>> {
        if size_bytes as u64 > 2 * PLAIN_LIMIT_BYTES {
            return Err(Malformed("a chunk is larger than any can be").at(&self.path, offset));
        }
        self.read(offset, size_bytes)
    }

    /// The first offset after `offset` at which a chunk's header passes its checksum.
    pub fn next_chunk(&self, offset: u64) -> Result<Option<u64>> {
        let rest = self.read(offset, self.size_bytes()?.saturating_sub(offset) as usize)?;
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
        let chunk = self.read_chunk(offset)?;
        let value = checked_body(&chunk).and_then(codec::decode);
        Ok((value.map_err(|why| why.at(&self.path, offset))?, offset + chunk.len() as u64))
    }

    /// The plain bytes of the compressed chunk at `offset`, and the offset after it.
    pub fn read_compressed(&self, offset: u64) -> Result<(Vec<u8>, u64)> {
        let chunk = self.read_chunk(offset)?;
        let plain = decompress(&chunk).map_err(|why| why.at(&self.path, offset))?;
        Ok((plain, offset + chunk.len() as u64))
    }

    /// As [`OpenFile::read_compressed`], in one read, for a chunk whose size is known.
    pub fn read_compressed_of_size(&self, offset: u64, size_bytes: u32) -> Result<Vec<u8>> {
        let chunk = self.read_chunk_of_size(offset, size_bytes as usize)?;
        decompress(&chunk).map_err(|why| why.at(&self.path, offset))
    }

    /// As [`OpenFile::read_compressed_of_size`], for a chunk of [`ChunkWriter::write_page`].
    pub fn read_page(&self, offset: u64, size_bytes: u32) -> Result<Vec<u8>> {
        let chunk = self.read_chunk_of_size(offset, size_bytes as usize)?;
        let plain = checked_body(&chunk).and_then(|body| {
            let sized = lz4_flex::block::uncompressed_size(body).ok();
            let sized = sized.filter(|(size, _)| *size as u64 <= PLAIN_LIMIT_BYTES);
            let plain = sized.and_then(|(size, rest)| lz4_flex::block::decompress(rest, size).ok());
            plain.ok_or(NOT_COMPRESSED)
        });
        plain.map_err(|why| why.at(&self.path, offset))
    }
}

fn is_header(header: &[u8]) -> bool {
    crc32fast::hash(&header[..8]) == word(header, 2)
}

fn checked_body(chunk: &[u8]) -> Result<&[u8], Malformed> {
    let (header, body) = chunk.split_at_checked(CHUNK_HEADER_BYTES).ok_or(FAILS_CHECKSUM)?;
    let is_intact = is_header(header) && crc32fast::hash(body) == word(header, 1);
    is_intact.then_some(body).ok_or(FAILS_CHECKSUM)
}

fn decompress(chunk: &[u8]) -> Result<Vec<u8>, Malformed> {
    let body = checked_body(chunk)?;
    let size = zstd::zstd_safe::get_frame_content_size(body).ok().flatten();
    let plain = size.filter(|size| *size <= PLAIN_LIMIT_BYTES).and_then(|size| {
        DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(body, size as usize)).ok()
    });
    plain.ok_or(NOT_COMPRESSED)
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
        self.push_scratch().map(drop)
    }

    /// Returns the size of the chunk.
    pub fn write_compressed(&mut self, plain: &[u8]) -> Result<u32> {
        self.scratch.clear();
        self.scratch.reserve(zstd::compress_bound(plain.len()));
        let compressed = self.zstd.compress_to_buffer(plain, &mut self.scratch);
        compressed.map_err(Error::io("compress", &self.file.path))?;
        self.push_scratch()
    }

    /// As [`ChunkWriter::write_compressed`], with LZ4. A page is read for the sake of one row, and
    /// zstd would take longer than all the rest of that.
    pub fn write_page(&mut self, plain: &[u8]) -> Result<u32> {
        self.scratch = lz4_flex::block::compress_prepend_size(plain);
        self.push_scratch()
    }

    /// Writes the last chunk once more, after zeros up to `offset`.
    pub fn repeat_last_chunk_at(&mut self, offset: u64) -> Result<()> {
        self.buffer.resize((offset - self.written_bytes) as usize, 0);
        self.push_scratch().map(drop)
    }

    /// Returns the size of the chunk.
    fn push_scratch(&mut self) -> Result<u32> {
        push_chunk(&self.scratch, &mut self.buffer);
        if self.buffer.len() >= SYNC_EVERY_BYTES {
            self.sync()?;
        }
        Ok((CHUNK_HEADER_BYTES + self.scratch.len()) as u32)
    }

    /// Makes all chunks so far durable.
    pub fn sync(&mut self) -> Result<()> {
        self.file.write_at(self.written_bytes, &self.buffer)?;
        self.written_bytes = self.offset();
        self.buffer.clear();
        self.file.sync()
    }
}
