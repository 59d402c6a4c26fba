//! Reads every intact frame of a damaged log, and says what lies between them.

use super::{Place, frame::FrameKind, scan::Scan};
use crate::{
    Error, Result,
    error::Malformed,
    files::{Dir, FileKind},
};

/// Passes each intact record from segment `first` onwards to `visit`. Returns the losses.
pub(crate) fn salvage(
    dir: &Dir,
    first: u64,
    mut visit: impl FnMut(&[u8], Place) -> Result<(), Malformed>,
) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    let numbers: Vec<_> =
        dir.numbers(FileKind::Segment)?.into_iter().filter(|n| *n >= first).collect();
    let mut expected = first;
    let lost_files = |from: u64, until: u64| {
        let name = |number| dir.path_of(FileKind::Segment.numbered(number));
        (from < until).then(|| {
            format!("the segments from {:?} to {:?} are missing", name(from), name(until - 1))
        })
    };
    for &number in &numbers {
        losses.extend(lost_files(expected, number));
        expected = number + 1;
        let mut scan =
            match Scan::open(dir, number).or_else(|error| Scan::headless(dir, number, error)) {
                Err(error @ Error::Corrupt { .. }) => {
                    losses.push(format!("{error}: its records are lost"));
                    continue;
                }
                scan => scan?,
            };
        let next = Scan::open(dir, number + 1).ok().map(|next| next.head);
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
                    losses.extend(lost_files(number + 1, number + 2));
                }
                None if scan.has_remnant()? => {
                    losses.push(format!("{path:?} lost its last frames, from offset {offset}"));
                }
                _ => {}
            }
            if !resumed {
                break;
            }
        }
    }
    losses.extend(lost_files(first, first + u64::from(numbers.is_empty())));
    Ok(losses)
}
