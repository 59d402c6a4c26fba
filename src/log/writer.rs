//! Appends frames to the log, and starts new segments.

use std::sync::Arc;

use super::{
    FIRST_SEGMENT, Group, LogEnd, Place, Segment, Spares,
    active::{Active, MARKERS_BYTES, new_head, stamp, start},
    frame::{FrameKind, HEADER_BYTES, Header},
    segment::FRAMES_OFFSET,
    spares::SMALLEST_BYTES,
};
use crate::{
    Error, Result,
    disk::ClaimLost,
    files::{Dir, Purpose},
};

pub(crate) struct Log {
    dir: Dir,
    spares: Arc<Spares>,
    active: Active,
    /// Whether the last frame is a record, which no frame vouches for yet.
    is_unvouched: bool,
    /// After a failed write or sync, what the file holds is unknown, so nothing more is written.
    failure: Option<Error>,
    /// False if the disk had no space for a segment, so that the log has been stopped from the start.
    has_begun: bool,
    /// The segments that were started since the owner last took them.
    pub started: Vec<Arc<Segment>>,
}

impl Log {
    /// Continues after `end`, or starts a new log. Always begins a segment: its new salt keeps
    /// frames beyond a cut tail from coming back.
    ///
    /// If the disk has no space for that segment, the log is stopped, and the store can be read.
    pub fn open(dir: Dir, spares: Arc<Spares>, end: Option<&LogEnd>) -> Result<Self> {
        // On a file system that never writes in place, even writing the tail again takes space.
        let secure = |end| {
            spares.room.spend_on_log(SMALLEST_BYTES.into(), || Active::secure_tail(&dir, end))
        };
        let previous = end.map(secure).transpose()?;
        let head = previous.as_ref().map_or(new_head(FIRST_SEGMENT, 1, 0), Active::next_head);
        let (active, failure, started) =
            match (spares.take(0, SMALLEST_BYTES, Purpose::Upkeep), previous) {
                (Err(error), Some(previous)) if error.is_lack_of_space() => {
                    (previous, Some(error), Vec::new())
                }
                (spare, previous) => {
                    let spare = spare?;
                    let (active, segment) = start(&dir, stamp(&dir, &spare, head)?, &spare, head)?;
                    if let Some(mut previous) = previous {
                        previous.write_marker(FrameKind::Continued)?;
                    }
                    (active, None, vec![segment])
                }
            };
        let has_begun = failure.is_none();
        Ok(Self { dir, spares, active, is_unvouched: false, failure, has_begun, started })
    }

    /// The error that has stopped the log, if any.
    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Takes no more writes, as if one had failed with `error`.
    pub fn stop(&mut self, error: &Error) {
        tracing::error!(%error, "the log has stopped, and takes no more writes");
        self.failure = Some(error.clone());
        if error.is_lack_of_space() {
            self.spares.room.declare_full();
        }
    }

    /// Stops the log if the next opener of its path would not find what it writes.
    pub fn check_in_place(&mut self) -> Result<()> {
        self.or_stop(|log| {
            log.dir.check_claim()?;
            match log.active.file.is_removed() {
                true => Err(ClaimLost::Displaced.to_error(log.dir.path())),
                false => Ok(()),
            }
        })
    }

    /// Where the next frame will go.
    pub fn end(&self) -> Place {
        Place { segment: self.active.number, offset: self.active.end }
    }

    /// Whether all of `group` fits the active segment.
    pub fn fits(&self, group: &Group) -> bool {
        group.size_bytes() <= self.active.room_bytes()
    }

    /// Starts a segment for `group`, unless it fits this one. A lack of space does not stop the log.
    pub fn make_room(&mut self, group: &Group, purpose: Purpose) -> Result<()> {
        if self.fits(group) {
            return self.check();
        }
        let room = &self.spares.room;
        if purpose == Purpose::Growth && !room.admits_segment(group.size_bytes() as u64) {
            return Err(room.declare_full());
        }
        // A large put goes on in further segments.
        let least_bytes = group.size_bytes().min(self.spares.full_bytes as usize);
        self.roll(least_bytes.max(group.frames[0].len()) as u32, self.grown_bytes(), purpose)
    }

    fn or_stop(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.check()?;
        work(self).inspect_err(|error| self.stop(error))
    }

    /// Writes the frames of `group`, and notes in it where they went. Does not sync them.
    pub fn write(&mut self, group: &mut Group) -> Result<()> {
        self.or_stop(|log| {
            while let Some(next) = group.frames.get(group.places.len()) {
                if next.len() > log.active.room_bytes() {
                    log.roll(next.len() as u32, log.grown_bytes(), Purpose::Upkeep)?;
                }
                log.write_fitting(group)?;
            }
            Ok(())
        })?;
        if !self.active.has_asked_for_spare && self.active.end > self.active.size_bytes / 2 {
            self.active.has_asked_for_spare = true;
            if !self.active.has_large_syncs() {
                self.spares.want(self.grown_bytes());
            }
        }
        Ok(())
    }

    fn grown_bytes(&self) -> u32 {
        // Growth costs zeros that may never be used, but only where zeros are written.
        let growth = if self.active.has_large_syncs() { 8 } else { 2 };
        self.active.size_bytes.saturating_mul(growth).min(self.spares.full_bytes)
    }

    /// Writes as many of the group's unwritten frames as fit the active segment.
    fn write_fitting(&mut self, group: &mut Group) -> Result<()> {
        let active = &mut self.active;
        let frames = &group.frames[group.places.len()..];
        let (start, room_bytes) = (frames[0].start, active.room_bytes());
        let mut end = start;
        for frame in frames.iter().take_while(|frame| frame.end - start <= room_bytes) {
            let (header, body) = group.buffer[frame.clone()].split_at_mut(HEADER_BYTES);
            let fields = Header::new(FrameKind::Record, active.next_sequence, active.synced, body);
            header.copy_from_slice(&fields.encode(active.salt));
            active.next_sequence += 1;
            let offset = active.end + (frame.start - start + HEADER_BYTES) as u32;
            group.places.push(Place { segment: active.number, offset });
            end = frame.end;
        }
        self.is_unvouched = true;
        active.write(&group.buffer[start..end])
    }

    pub fn sync(&mut self) -> Result<()> {
        self.or_stop(|log| log.active.sync())
    }

    /// Vouches for the last group, so that damage to it is not taken for a torn tail.
    pub fn vouch(&mut self) -> Result<()> {
        if self.is_unvouched { self.mark(FrameKind::Idle) } else { Ok(()) }
    }

    pub fn close(mut self) -> Result<()> {
        if !self.has_begun {
            return Ok(());
        }
        if self.dir.lost_claim().is_some() {
            return self.active.sync();
        }
        self.mark(FrameKind::Closed)
    }

    fn mark(&mut self, kind: FrameKind) -> Result<()> {
        self.is_unvouched = false;
        self.or_stop(|log| {
            log.active.sync()?;
            log.active.write_marker(kind)?;
            log.active.sync()
        })
    }

    /// Makes the active segment an empty one, and returns its number.
    pub fn seal(&mut self) -> Result<u64> {
        // On a full disk, a compaction that fails again and again must not use the reserve up.
        if self.active.end == FRAMES_OFFSET && !self.active.is_recycled {
            return self.check_in_place().map(|()| self.active.number);
        }
        let size_bytes = self.active.end.next_power_of_two();
        self.roll(0, size_bytes.clamp(SMALLEST_BYTES, self.spares.full_bytes), Purpose::Upkeep)?;
        Ok(self.active.number)
    }

    /// Starts a segment that has room for a frame of `frame_bytes`.
    fn roll(&mut self, frame_bytes: u32, size_bytes: u32, purpose: Purpose) -> Result<()> {
        self.sync()?;
        let head = self.active.next_head();
        let spare =
            self.spares.take(FRAMES_OFFSET + frame_bytes + MARKERS_BYTES, size_bytes, purpose)?;
        let file = stamp(&self.dir, &spare, head)?;
        // Up to here a failure leaves the active segment usable.
        self.or_stop(|log| {
            let (active, segment) = start(&log.dir, file, &spare, head)?;
            log.started.push(segment);
            log.is_unvouched = false;
            let mut ended = std::mem::replace(&mut log.active, active);
            ended.write_marker(FrameKind::Continued)?;
            match log.spares.room.is_tight() {
                true => ended.file.resize(ended.end.into()),
                false => Ok(()),
            }
        })
    }
}
