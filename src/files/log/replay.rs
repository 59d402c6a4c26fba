//! Reads the log back, and tells a torn tail from corruption.
//!
//! | The frames stop at an offset that…            | So it is…                  |
//! |------------------------------------------------|----------------------------|
//! | the next segment's head gives as the end       | the end of the segment     |
//! | is before that end                             | corruption                 |
//! | follows a `Continued` marker, in the last file | a missing segment          |
//! | follows a `Closed` marker                      | a clean end                |
//! | a later frame says was synced                  | corruption                 |
//! | anything else                                  | the end, or a torn tail    |

use std::{ops::Range, path::PathBuf};

use super::{
    LogAddress,
    frame::{FrameKind, HEADER_BYTES},
    scan::{FrameScan, RecordError},
};
use crate::{
    Result,
    files::{Dir, SegmentNumber},
};

/// Frames at the end of the log that a crash left incomplete, and that recovery cut off.
///
/// No later frame says that they were ever synced.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TornTail {
    /// The segment.
    pub file: PathBuf,
    /// Where its intact frames end.
    pub offset: u64,
}

/// Where the intact frames of the last segment end.
pub(crate) struct LogEnd {
    pub segment: SegmentNumber,
    pub(super) salt: u64,
    pub(super) offset: u32,
    /// The frames before this offset are known to be durable.
    pub(super) confirmed_offset: u32,
    pub(super) next_sequence: u64,
    pub torn_tail: Option<TornTail>,
}

impl LogEnd {
    pub fn address(&self) -> LogAddress {
        LogAddress { segment: self.segment, offset: self.offset }
    }

    /// Gives back the unused part of the segment. Call it before the segment is mapped.
    pub fn trim(&self, dir: &Dir) -> Result<()> {
        let file = dir.open_for_writing(self.segment)?;
        file.resize(u64::from(self.offset) + HEADER_BYTES as u64)
    }
}

/// Passes each record from segment `first` onwards to `visit`, in order. Changes no file.
pub(crate) fn replay(
    dir: &Dir,
    first: SegmentNumber,
    mut visit: impl FnMut(&[u8], LogAddress) -> Result<(), RecordError>,
) -> Result<LogEnd> {
    let last = dir.numbers::<SegmentNumber>()?.pop().unwrap_or_default().max(first);
    replay_sealed(dir, first..last, &mut visit)?;
    let mut scan = FrameScan::open(dir, last)?;
    scan.read_frames(u32::MAX, &mut visit)?;
    let is_torn = match scan.last_kind {
        Some(FrameKind::Continued) => {
            return Err(dir.missing(scan.head.number.next()));
        }
        Some(FrameKind::Closed) => false,
        _ => is_torn(&mut scan)?,
    };
    Ok(LogEnd {
        segment: scan.head.number,
        salt: scan.head.salt,
        offset: scan.offset,
        confirmed_offset: scan.confirmed_offset,
        next_sequence: scan.sequence,
        torn_tail: is_torn.then(|| TornTail { file: scan.file.path, offset: scan.offset.into() }),
    })
}

/// As [`replay`], for segments that each have a next one.
pub(crate) fn replay_sealed(
    dir: &Dir,
    numbers: Range<SegmentNumber>,
    mut visit: impl FnMut(&[u8], LogAddress) -> Result<(), RecordError>,
) -> Result<()> {
    for number in numbers.start.up_to(numbers.end) {
        let (mut scan, next) =
            (FrameScan::open(dir, number)?, FrameScan::open(dir, number.next())?.head);
        scan.read_frames(next.previous_end, &mut visit)?;
        if (scan.offset, scan.sequence) != (next.previous_end, next.first_sequence) {
            return Err(
                scan.corrupt("a frame is damaged, though the next segment says that it was synced")
            );
        }
    }
    Ok(())
}

/// Whether there is any trace of a frame after the intact ones. It is an error if such a frame
/// says that the log was synced beyond them, since the damage is then to acknowledged writes.
fn is_torn(scan: &mut FrameScan) -> Result<bool> {
    let (end, mut has_trace) = (scan.offset, scan.has_damaged_header()?);
    let proof_of_sync = scan.search(|_, header| {
        has_trace = true;
        header.is_some_and(|header| header.synced_offset > end)
    })?;
    match proof_of_sync {
        Some(_) => {
            Err(scan.corrupt("a frame is damaged, though a later one says that it was synced"))
        }
        None => Ok(has_trace),
    }
}

/// How much of a sealed segment is in use.
pub(crate) fn sealed_bytes(dir: &Dir, number: SegmentNumber) -> Result<u64> {
    Ok(FrameScan::open(dir, number.next())?.head.previous_end.into())
}
