//! The segment that is being written, and how a spare becomes one.

use std::sync::Arc;

use super::{
    LogEnd, Segment,
    frame::{FrameHeader, FrameKind, HEADER_BYTES},
    segment::{FRAMES_OFFSET, SegmentHead},
    spares::Spare,
};
use crate::{
    Result,
    files::{Dir, OpenFile, SegmentNumber},
    model::Malformed,
};

/// The space that each segment keeps for one marker of each kind.
pub(super) const MARKERS_BYTES: u32 = 3 * HEADER_BYTES as u32;
/// Zeros cost the disk as much as records do. For syncs this large, that is more than they save.
const LARGE_SYNC_BYTES: u32 = 16 << 10;

/// The segment that is being written.
pub(super) struct ActiveSegment {
    pub file: OpenFile,
    pub number: SegmentNumber,
    pub salt: u64,
    pub size_bytes: u32,
    /// Where the next frame will go.
    pub end: u32,
    /// Everything before this offset is durable.
    pub synced_offset: u32,
    pub next_sequence: u64,
    pub sync_count: u32,
    pub has_asked_for_spare: bool,
    pub is_recycled: bool,
}

impl ActiveSegment {
    /// Writes the frames that no later frame confirms again, and syncs them. After a kill they may
    /// be in the page cache alone, and after a failed sync the kernel may take those pages for clean.
    pub fn sync_recovered_tail(dir: &Dir, end: &LogEnd) -> Result<Self> {
        // The segment's name may be as fresh as its frames, and the next one must not outlive it.
        dir.sync()?;
        let file = dir.open_for_writing(end.segment)?;
        let tail =
            file.read(end.confirmed_offset.into(), (end.offset - end.confirmed_offset) as usize)?;
        if !FrameHeader::are_intact(&tail, end.salt) {
            return Err(Malformed("the last frames changed while they were being recovered")
                .at(&file.path, end.confirmed_offset.into()));
        }
        let mut active = Self {
            file,
            number: end.segment,
            salt: end.salt,
            size_bytes: end.offset,
            end: end.confirmed_offset,
            synced_offset: end.confirmed_offset,
            next_sequence: end.next_sequence,
            sync_count: 0,
            has_asked_for_spare: true,
            is_recycled: false,
        };
        active.write(&tail)?;
        active.sync()?;
        Ok(active)
    }

    pub fn free_bytes(&self) -> usize {
        self.size_bytes.saturating_sub(self.end + MARKERS_BYTES) as usize
    }

    pub fn has_large_syncs(&self) -> bool {
        self.end / self.sync_count.max(1) >= LARGE_SYNC_BYTES
    }

    pub fn write_marker(&mut self, kind: FrameKind) -> Result<()> {
        let header = FrameHeader::new(kind, self.next_sequence, self.synced_offset, &[]);
        self.next_sequence += 1;
        self.write(&header.encode(self.salt))
    }

    pub fn write(&mut self, frames: &[u8]) -> Result<()> {
        self.file.write_at(self.end.into(), frames)?;
        self.end += frames.len() as u32;
        debug_assert!(self.synced_offset <= self.end);
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.synced_offset < self.end {
            self.file.sync()?;
            self.synced_offset = self.end;
            self.sync_count += 1;
        }
        Ok(())
    }

    /// The head of the segment that follows this one as it is now.
    pub fn next_head(&self) -> SegmentHead {
        new_head(self.number.next(), self.next_sequence, self.end)
    }
}

pub(super) fn new_head(
    number: SegmentNumber,
    first_sequence: u64,
    previous_end: u32,
) -> SegmentHead {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    SegmentHead { number, salt: (high ^ low) | 1, first_sequence, previous_end }
}

/// Makes `head` durable in a spare.
pub(super) fn write_head(dir: &Dir, spare: &Spare, head: SegmentHead) -> Result<OpenFile> {
    let file = dir.open_for_writing(spare.name)?;
    head.write(&file)?;
    file.sync()?;
    Ok(file)
}

/// Gives a spare that has its head the segment's name, durably.
pub(super) fn rename_to_segment(
    dir: &Dir,
    mut file: OpenFile,
    spare: &Spare,
    head: SegmentHead,
) -> Result<(ActiveSegment, Arc<Segment>)> {
    dir.rename(spare.name, head.number)?;
    dir.sync()?;
    file.path = dir.path_of(head.number);
    let segment = Arc::new(Segment::map(&file, head.number)?);
    let active = ActiveSegment {
        file,
        number: head.number,
        salt: head.salt,
        size_bytes: spare.size_bytes,
        end: FRAMES_OFFSET,
        synced_offset: FRAMES_OFFSET,
        next_sequence: head.first_sequence,
        sync_count: 0,
        has_asked_for_spare: false,
        is_recycled: spare.is_recycled(),
    };
    Ok((active, segment))
}
