//! Reads every intact frame of a damaged log, and says what lies between them.

use super::{LogAddress, frame::FrameKind, scan::FrameScan};
use crate::{
    Error, Result,
    files::{Dir, SegmentNumber},
    model::Malformed,
};

/// Passes each intact record from segment `first` onwards to `visit`. Returns the losses.
pub(crate) fn salvage(
    dir: &Dir,
    first: SegmentNumber,
    mut visit: impl FnMut(&[u8], LogAddress) -> Result<(), Malformed>,
) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    let numbers: Vec<_> =
        dir.numbers::<SegmentNumber>()?.into_iter().filter(|n| *n >= first).collect();
    let mut expected = first;
    let lost_files = |from: SegmentNumber, until: SegmentNumber| {
        let name = |number| dir.path_of(number);
        (from < until).then(|| {
            format!(
                "the segments from {:?} to {:?} are missing",
                name(from),
                name(SegmentNumber(until.0 - 1))
            )
        })
    };
    for &number in &numbers {
        losses.extend(lost_files(expected, number));
        expected = number.next();
        let mut scan = match FrameScan::open(dir, number)
            .or_else(|error| FrameScan::without_head(dir, number, error))
        {
            Err(error @ Error::Corrupt { .. }) => {
                losses.push(format!("{error}: its records are lost"));
                continue;
            }
            scan => scan?,
        };
        let next = FrameScan::open(dir, number.next()).ok().map(|next| next.head);
        let end = next.map_or(u32::MAX, |next| next.previous_end);
        loop {
            scan.read_frames(end, &mut visit)?;
            let (offset, sequence) = (scan.offset, scan.sequence);
            let resumed = scan.skip_damage(end)?;
            let until =
                if resumed { Some(scan.sequence) } else { next.map(|next| next.first_sequence) };
            let path = scan.file.path.clone();
            match until {
                Some(until) if until > sequence => losses.push(format!(
                    "{path:?} lost {} frames from offset {offset}: any write among them is undone",
                    until - sequence
                )),
                None if scan.last_kind == Some(FrameKind::Continued)
                    && numbers.last() == Some(&number) =>
                {
                    losses.extend(lost_files(number.next(), number.next().next()));
                }
                None if scan.has_damaged_header()? => {
                    losses.push(format!("{path:?} lost its last frames, from offset {offset}"));
                }
                _ => {}
            }
            if !resumed {
                break;
            }
        }
    }
    if numbers.is_empty() {
        losses.extend(lost_files(first, first.next()));
    }
    Ok(losses)
}
