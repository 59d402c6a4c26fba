//! Reads every intact frame of a damaged log, and says what lies between them.

use super::{
    LogAddress,
    frame::FrameKind,
    scan::{FrameScan, RecordError},
};
use crate::{
    Error, Result,
    files::{Dir, SegmentNumber},
};

/// Passes each intact record from segment `first` onwards to `visit`. Returns the losses.
pub(crate) fn salvage(
    dir: &Dir,
    first: SegmentNumber,
    mut visit: impl FnMut(&[u8], LogAddress) -> Result<(), RecordError>,
) -> Result<Vec<String>> {
    let mut numbers = dir.numbers::<SegmentNumber>()?;
    numbers.retain(|number| *number >= first);
    let Some(&last) = numbers.last() else { return Ok(vec![missing(dir, first, first)]) };
    let mut losses = Vec::new();
    let mut expected = first;
    for number in numbers {
        if number > expected {
            losses.push(missing(dir, expected, SegmentNumber(number.0 - 1)));
        }
        expected = number.next();
        let opened = FrameScan::open(dir, number);
        match opened.or_else(|error| FrameScan::without_head(dir, number, error)) {
            Ok(scan) => salvage_segment(dir, scan, last, &mut visit, &mut losses)?,
            Err(error @ Error::Corrupt { .. }) => {
                losses.push(format!("{error}: its records are lost"))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(losses)
}

/// Reads one segment's runs of intact frames. The sequence numbers tell how many lie between them.
fn salvage_segment(
    dir: &Dir,
    mut scan: FrameScan,
    last_segment: SegmentNumber,
    visit: &mut impl FnMut(&[u8], LogAddress) -> Result<(), RecordError>,
    losses: &mut Vec<String>,
) -> Result<()> {
    let (number, path) = (scan.head.number, scan.file.path.clone());
    let next_head = FrameScan::open(dir, number.next()).ok().map(|next| next.head);
    let end = next_head.map_or(u32::MAX, |head| head.previous_end);
    loop {
        scan.read_frames(end, visit)?;
        let (offset, expected_sequence) = (scan.offset, scan.sequence);
        let has_more = scan.skip_damage(end)?;
        let next_sequence =
            if has_more { Some(scan.sequence) } else { next_head.map(|head| head.first_sequence) };
        if let Some(next_sequence) = next_sequence {
            let lost_count = next_sequence.saturating_sub(expected_sequence);
            if lost_count > 0 {
                losses.push(format!(
                    "{path:?} lost {lost_count} frames from offset {offset}: any write among them is undone"
                ));
            }
        } else if scan.last_kind == Some(FrameKind::Continued) && number == last_segment {
            losses.push(missing(dir, number.next(), number.next()));
        } else if scan.has_damaged_header()? {
            losses.push(format!("{path:?} lost its last frames, from offset {offset}"));
        }
        if !has_more {
            return Ok(());
        }
    }
}

fn missing(dir: &Dir, first: SegmentNumber, last: SegmentNumber) -> String {
    format!("the segments from {:?} to {:?} are missing", dir.path_of(first), dir.path_of(last))
}
