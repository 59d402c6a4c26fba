//! A pass over the frames of one segment.

use super::{
    LogAddress,
    frame::{FrameHeader, FrameKind, HEADER_BYTES},
    segment::{FRAMES_OFFSET, SegmentHead},
};
use crate::{
    Error, Result,
    files::{Dir, OpenFile, SegmentNumber},
    model::Malformed,
};

const READ_AHEAD_BYTES: u32 = 256 << 10;

/// Why a record that was read from the log could not be used.
pub(crate) enum RecordError {
    /// The record itself is to blame, so the log says where it lies.
    Malformed(Malformed),
    Other(Error),
}

impl From<Malformed> for RecordError {
    fn from(why: Malformed) -> Self {
        Self::Malformed(why)
    }
}

impl From<Error> for RecordError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub(super) struct FrameScan {
    pub file: OpenFile,
    pub head: SegmentHead,
    size_bytes: u32,
    window: Vec<u8>,
    window_offset: u32,
    /// The end of the intact frames so far.
    pub offset: u32,
    /// The last intact frame says that the segment was synced up to here.
    pub confirmed_offset: u32,
    /// The sequence number that the next frame should have.
    pub sequence: u64,
    pub last_kind: Option<FrameKind>,
}

impl FrameScan {
    pub fn open(dir: &Dir, number: SegmentNumber) -> Result<Self> {
        let file = dir.open(number)?;
        let head = SegmentHead::read(&file, number)?;
        Self::new(file, head)
    }

    /// Opens a segment whose head is damaged, by the salt of its first frame, or gives `error`.
    pub fn without_head(dir: &Dir, number: SegmentNumber, error: Error) -> Result<Self> {
        if !matches!(error, Error::Corrupt { .. }) {
            return Err(error);
        }
        let file = dir.open(number)?;
        let bytes = file.read(FRAMES_OFFSET.into(), HEADER_BYTES).map_err(|_| error.clone())?;
        let salt = u64::from_le_bytes(bytes.as_chunks().0[0]);
        let first_sequence = FrameHeader::decode(&bytes, salt).ok_or(error)?.sequence;
        Self::new(file, SegmentHead { number, salt, first_sequence, previous_end: 0 })
    }

    fn new(file: OpenFile, head: SegmentHead) -> Result<Self> {
        Ok(Self {
            size_bytes: file.size_bytes()?.try_into().unwrap_or(u32::MAX),
            file,
            head,
            window: Vec::new(),
            window_offset: 0,
            offset: FRAMES_OFFSET,
            confirmed_offset: FRAMES_OFFSET,
            sequence: head.first_sequence,
            last_kind: None,
        })
    }

    /// The bytes at `offset`. There are fewer than asked for at the end of the file.
    fn bytes(&mut self, offset: u32, size_bytes: u32) -> Result<&[u8]> {
        let left_bytes = self.size_bytes.saturating_sub(offset);
        let size_bytes = size_bytes.min(left_bytes);
        let window_end = self.window_offset + self.window.len() as u32;
        if offset < self.window_offset || offset + size_bytes > window_end {
            let window_bytes = size_bytes.max(READ_AHEAD_BYTES).min(left_bytes) as usize;
            if window_bytes > self.window.len() {
                // In a debug build, `resize` would take a third of the simulator's time.
                self.window = vec![0; window_bytes];
            }
            self.window.truncate(window_bytes);
            self.file.read_at(offset.into(), &mut self.window)?;
            self.window_offset = offset;
        }
        Ok(&self.window[(offset - self.window_offset) as usize..][..size_bytes as usize])
    }

    fn header_at(&mut self, offset: u32) -> Result<Option<FrameHeader>> {
        let salt = self.head.salt;
        Ok(FrameHeader::decode(self.bytes(offset, HEADER_BYTES as u32)?, salt))
    }

    /// Reads intact frames until there is none, or `end` is reached.
    pub fn read_frames(
        &mut self,
        end: u32,
        visit: &mut impl FnMut(&[u8], LogAddress) -> Result<(), RecordError>,
    ) -> Result<()> {
        while self.offset < end
            && let Some(header) = self.header_at(self.offset)?
            && header.sequence == self.sequence
        {
            let address =
                LogAddress { segment: self.head.number, offset: self.offset + HEADER_BYTES as u32 };
            let body = self.bytes(address.offset, header.body_bytes)?;
            if body.len() != header.body_bytes as usize || crc32fast::hash(body) != header.body_crc
            {
                break;
            }
            if header.kind == FrameKind::Record {
                visit(body, address).map_err(|error| match error {
                    RecordError::Malformed(Malformed(reason)) => self.corrupt(reason),
                    RecordError::Other(error) => error,
                })?;
            }
            self.confirmed_offset = header.synced_offset.min(self.offset);
            self.offset = address.offset + header.body_bytes;
            self.sequence += 1;
            self.last_kind = Some(header.kind);
        }
        Ok(())
    }

    /// Whether the bytes after the intact frames look like what is left of the next one.
    pub fn has_damaged_header(&mut self) -> Result<bool> {
        let (salt, sequence) = (self.head.salt, self.sequence);
        Ok(FrameHeader::is_damaged_header(self.bytes(self.offset, 16)?, salt, sequence))
    }

    /// Finds the first occurrence of the salt, after the intact frames, that `is_wanted`. That gets
    /// its offset, and the header there if it is intact.
    pub fn search(
        &mut self,
        mut is_wanted: impl FnMut(u32, Option<FrameHeader>) -> bool,
    ) -> Result<Option<u32>> {
        let salt = self.head.salt.to_le_bytes();
        let finder = memchr::memmem::Finder::new(&salt);
        // Windows overlap, so that a salt which lies across two is found.
        let step = READ_AHEAD_BYTES as usize - salt.len() + 1;
        for start in (self.offset..self.size_bytes).step_by(step) {
            let hits: Vec<_> = finder.find_iter(self.bytes(start, READ_AHEAD_BYTES)?).collect();
            for offset in hits.into_iter().map(|hit| start + hit as u32) {
                if is_wanted(offset, self.header_at(offset)?) {
                    return Ok(Some(offset));
                }
            }
        }
        Ok(None)
    }

    /// Moves on to the next intact header before `end`, and returns whether there is one.
    pub fn skip_damage(&mut self, end: u32) -> Result<bool> {
        let (from, mut sequence) = (self.offset, self.sequence);
        let found = self.search(|offset, header| {
            let later = header
                .filter(|header| offset > from && offset < end && header.sequence >= sequence);
            later.inspect(|header| sequence = header.sequence).is_some()
        })?;
        (self.offset, self.sequence) = (found.unwrap_or(from), sequence);
        Ok(found.is_some())
    }

    pub fn corrupt(&self, reason: &'static str) -> Error {
        Malformed(reason).at(&self.file.path, self.offset.into())
    }
}
