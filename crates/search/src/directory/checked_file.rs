//! Reads a finished file of the index, and checks every byte, since tantivy trusts what it is given.
//!
//! Files are not mapped into memory. A bad sector or a cut file is then an error, and does not kill the process.

use std::{fmt, io, ops::Range, sync::Arc};

use sessiondb::transport::{IndexFile, IndexFiles};
use tantivy::{
    HasLen,
    directory::{FileHandle, OwnedBytes},
};

/// Each part of this size has a checksum in memory.
const PAGE_BYTES: usize = 4096;
/// A file is first checked so much at a time. One that is no larger stays in memory.
const PIECE_BYTES: usize = 64 * PAGE_BYTES;
/// Tantivy reads the files that end so in small parts. It reads the others whole, so they stay in memory.
const READ_IN_PARTS: [&str; 3] = [".idx", ".pos", ".store"];

/// Opens a file, and checks all of it against its checksum.
pub(super) fn open(
    disk: &IndexFiles,
    name: &str,
    checksum: u32,
) -> io::Result<Arc<dyn FileHandle>> {
    let file = disk.open(name).ok_or(io::ErrorKind::NotFound)?;
    let size_bytes = file.size_bytes().map_err(io::Error::other)? as usize;
    if size_bytes <= PIECE_BYTES || !READ_IN_PARTS.iter().any(|end| name.ends_with(end)) {
        let bytes = read(&file, 0..size_bytes)?;
        check(crc32fast::hash(&bytes) == checksum)?;
        return Ok(Arc::new(OwnedBytes::new(bytes)));
    }
    let (mut whole, mut page_checksums) = (crc32fast::Hasher::new(), Vec::new());
    for start in (0..size_bytes).step_by(PIECE_BYTES) {
        let piece = read(&file, start..size_bytes.min(start + PIECE_BYTES))?;
        whole.update(&piece);
        page_checksums.extend(piece.chunks(PAGE_BYTES).map(crc32fast::hash));
    }
    check(whole.finalize() == checksum)?;
    Ok(Arc::new(CheckedFile { file, size_bytes, page_checksums }))
}

fn read(file: &IndexFile, bytes: Range<usize>) -> io::Result<Vec<u8>> {
    file.read(bytes.start as u64, bytes.len()).map_err(io::Error::other)
}

fn check(is_intact: bool) -> io::Result<()> {
    if is_intact { Ok(()) } else { Err(io::Error::other("a file of the index fails its checksum")) }
}

struct CheckedFile {
    file: IndexFile,
    size_bytes: usize,
    page_checksums: Vec<u32>,
}

impl FileHandle for CheckedFile {
    fn read_bytes(&self, wanted: Range<usize>) -> io::Result<OwnedBytes> {
        let pages = wanted.start / PAGE_BYTES..wanted.end.div_ceil(PAGE_BYTES);
        let start = pages.start * PAGE_BYTES;
        let bytes = read(&self.file, start..self.size_bytes.min(pages.end * PAGE_BYTES))?;
        let checksums = bytes.chunks(PAGE_BYTES).map(crc32fast::hash);
        check(checksums.eq(self.page_checksums[pages].iter().copied()))?;
        Ok(OwnedBytes::new(bytes).slice(wanted.start - start..wanted.end - start))
    }
}

impl HasLen for CheckedFile {
    fn len(&self) -> usize {
        self.size_bytes
    }
}

impl fmt::Debug for CheckedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a file of the search index")
    }
}
