//! Segments: the files of the log.

use std::path::PathBuf;

use crate::{
    Error, Result,
    files::{self, Dir, FileKind, OpenFile, PREAMBLE_BYTES, SegmentNumber, disk::Mapping},
    model::{
        Malformed,
        codec::{self, Decode, Encode},
    },
};

/// Frames start after the first sector, so that no later write touches the head.
pub(super) const FRAMES_OFFSET: u32 = 512;

/// Where something lies in the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct LogAddress {
    pub segment: SegmentNumber,
    pub offset: u32,
}

/// The first chunk of a segment. It is durable before the file gets a segment's name.
#[derive(Debug, Clone, Copy, Encode, Decode)]
pub(super) struct SegmentHead {
    pub number: SegmentNumber,
    pub salt: u64,
    pub first_sequence: u64,
    /// Where the previous segment's frames end. This confirms that all of them were synced.
    pub previous_end: u32,
}

impl SegmentHead {
    pub fn write(&self, file: &OpenFile) -> Result<()> {
        let (mut body, mut sector) = (Vec::new(), files::preamble(FileKind::Segment));
        codec::encode(self, &mut body);
        files::push_chunk(&body, &mut sector);
        sector.resize(FRAMES_OFFSET as usize, 0);
        file.write_at(0, &sector)
    }

    pub fn read(file: &OpenFile, number: SegmentNumber) -> Result<Self> {
        file.check_preamble(FileKind::Segment)?;
        let (head, _): (Self, _) = file.read_value(PREAMBLE_BYTES)?;
        if head.number != number {
            return Err(Malformed("it is another segment").at(&file.path, PREAMBLE_BYTES));
        }
        Ok(head)
    }
}

/// A segment, for reading entries. It is not recycled while anybody holds it.
pub(crate) struct Segment {
    pub number: SegmentNumber,
    pub path: PathBuf,
    mapping: Box<dyn Mapping>,
}

impl Segment {
    pub(super) fn map(file: &OpenFile, number: SegmentNumber) -> Result<Self> {
        Ok(Self { number, path: file.path.clone(), mapping: file.map()? })
    }

    /// Opens a segment. It is mapped only under the directory's lock: if another process cut a
    /// mapped file, reading it would kill this one.
    pub fn open(dir: &Dir, number: SegmentNumber) -> Result<Self> {
        let file = dir.open(number)?;
        if dir.is_only_observed() {
            return Ok(Self { number, path: file.path.clone(), mapping: file.into_unmapped() });
        }
        Self::map(&file, number)
    }

    /// Fails if `file` has been recycled since it was opened as this segment.
    pub fn check_number(file: &OpenFile, number: SegmentNumber) -> Result<()> {
        SegmentHead::read(file, number).map(drop)
    }

    /// Appends the bytes at `offset` to `out`.
    pub fn copy(&self, offset: u32, size_bytes: u32, out: &mut Vec<u8>) -> Result<()> {
        self.mapping
            .copy(offset as usize, size_bytes as usize, out)
            .map_err(Error::io("read", &self.path))
    }
}
