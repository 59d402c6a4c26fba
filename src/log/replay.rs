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
    Place,
    frame::{FrameKind, HEADER_BYTES},
    scan::Scan,
};
use crate::{
    Result,
    error::Malformed,
    files::{Dir, FileKind},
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
    pub segment: u64,
    pub(super) salt: u64,
    pub(super) offset: u32,
    /// The frames before this offset are known to be durable.
    pub(super) vouched: u32,
    pub(super) next_sequence: u64,
    pub torn_tail: Option<TornTail>,
}

impl LogEnd {
    pub fn place(&self) -> Place {
        Place { segment: self.segment, offset: self.offset }
    }

    /// Gives back the unused part of the segment. Call it before the segment is mapped.
    pub fn trim(&self, dir: &Dir) -> Result<()> {
        let file = dir.open(FileKind::Segment.numbered(self.segment), true)?;
        file.resize(u64::from(self.offset) + HEADER_BYTES as u64)
    }
}

/// Passes each record from segment `first` onwards to `visit`, in order. Changes no file.
pub(crate) fn replay(
    dir: &Dir,
    first: u64,
    mut visit: impl FnMut(&[u8], Place) -> Result<(), Malformed>,
) -> Result<LogEnd> {
    let last = dir.numbers(FileKind::Segment)?.pop().unwrap_or(0).max(first);
    replay_sealed(dir, first..last, &mut visit)?;
    let mut scan = Scan::open(dir, last)?;
    scan.read_frames(u32::MAX, &mut visit)?;
    let is_torn = match scan.last_kind {
        Some(FrameKind::Continued) => {
            return Err(dir.missing(FileKind::Segment.numbered(scan.head.number + 1)));
        }
        Some(FrameKind::Closed) => false,
        _ => is_torn(&mut scan)?,
    };
    Ok(LogEnd {
        segment: scan.head.number,
        salt: scan.head.salt,
        offset: scan.offset,
        vouched: scan.vouched,
        next_sequence: scan.sequence,
        torn_tail: is_torn.then(|| TornTail { file: scan.file.path, offset: scan.offset.into() }),
    })
}

/// As [`replay`], for segments that each have a next one.
pub(crate) fn replay_sealed(
    dir: &Dir,
    numbers: Range<u64>,
    mut visit: impl FnMut(&[u8], Place) -> Result<(), Malformed>,
) -> Result<()> {
    for number in numbers {
        let (mut scan, next) = (Scan::open(dir, number)?, Scan::open(dir, number + 1)?.head);
        scan.read_frames(next.previous_end, &mut visit)?;
        if (scan.offset, scan.sequence) != (next.previous_end, next.first_sequence) {
            return Err(scan.corrupt("a frame is damaged, and the next segment vouches for it"));
        }
    }
    Ok(())
}

/// Whether there is any trace of a frame after the intact ones. An error if one vouches for them.
fn is_torn(scan: &mut Scan) -> Result<bool> {
    let (end, mut has_trace) = (scan.offset, scan.has_remnant()?);
    let voucher = scan.search(|_, header| {
        has_trace = true;
        header.is_some_and(|header| header.synced_offset > end)
    })?;
    match voucher {
        Some(_) => Err(scan.corrupt("a frame is damaged, and a later one vouches for it")),
        None => Ok(has_trace),
    }
}

/// How much of a sealed segment is in use.
pub(crate) fn sealed_bytes(dir: &Dir, number: u64) -> Result<u64> {
    Ok(Scan::open(dir, number + 1)?.head.previous_end.into())
}
