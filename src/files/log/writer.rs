//! Appends frames to the log, and starts new segments.

use std::sync::Arc;

use super::{
    FrameBatch, LogAddress, LogEnd, Segment, Spares,
    active::{ActiveSegment, MARKERS_BYTES, new_head, rename_to_segment, write_head},
    frame::{FrameHeader, FrameKind, HEADER_BYTES},
    segment::FRAMES_OFFSET,
    spares::SMALLEST_BYTES,
};
use crate::{
    Error, Result,
    files::{Dir, SegmentNumber, WhenFull, disk::ClaimLost},
};

pub(crate) struct Log {
    dir: Dir,
    spares: Arc<Spares>,
    active: ActiveSegment,
    /// Whether the last frame is a record, so that no frame says yet that it was synced.
    needs_sync_marker: bool,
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
        let sync_tail = |end| {
            spares.space.spend_on_log(SMALLEST_BYTES.into(), || {
                ActiveSegment::sync_recovered_tail(&dir, end)
            })
        };
        let previous = end.map(sync_tail).transpose()?;
        let head = previous
            .as_ref()
            .map_or(new_head(SegmentNumber::FIRST, 1, 0), ActiveSegment::next_head);
        let spare = match spares.take(0, SMALLEST_BYTES, WhenFull::Allow) {
            Ok(spare) => spare,
            Err(error) => {
                let Some(previous) = previous.filter(|_| error.is_lack_of_space()) else {
                    return Err(error);
                };
                return Ok(Self {
                    failure: Some(error),
                    has_begun: false,
                    ..Self::new(dir, spares, previous)
                });
            }
        };
        let file = write_head(&dir, &spare, head)?;
        let (active, segment) = rename_to_segment(&dir, file, &spare, head)?;
        if let Some(mut previous) = previous {
            previous.write_marker(FrameKind::Continued)?;
        }
        Ok(Self { started: vec![segment], ..Self::new(dir, spares, active) })
    }

    fn new(dir: Dir, spares: Arc<Spares>, active: ActiveSegment) -> Self {
        Self {
            dir,
            spares,
            active,
            needs_sync_marker: false,
            failure: None,
            has_begun: true,
            started: Vec::new(),
        }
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
            self.spares.space.declare_full();
        }
    }

    /// Stops the log if the next opener of its path would not find what it writes.
    pub fn check_in_place(&mut self) -> Result<()> {
        self.stop_on_failure(|log| {
            log.dir.check_claim()?;
            match log.active.file.is_removed() {
                true => Err(ClaimLost::Displaced.to_error(log.dir.path())),
                false => Ok(()),
            }
        })
    }

    /// Whether every frame so far is durable.
    pub fn is_synced(&self) -> bool {
        self.active.synced_offset == self.active.end
    }

    /// Where the next frame will go.
    pub fn end(&self) -> LogAddress {
        LogAddress { segment: self.active.number, offset: self.active.end }
    }

    /// Whether all of `batch` fits the active segment.
    pub fn fits(&self, batch: &FrameBatch) -> bool {
        batch.size_bytes() <= self.active.free_bytes()
    }

    /// Starts a segment for `batch`, unless it fits this one. A lack of space does not stop the log.
    pub fn make_room(&mut self, batch: &FrameBatch, when_full: WhenFull) -> Result<()> {
        if self.fits(batch) {
            return self.check();
        }
        let space = &self.spares.space;
        if when_full == WhenFull::Refuse && !space.admits_segment(batch.size_bytes() as u64) {
            return Err(space.declare_full());
        }
        // A large put goes on in further segments.
        let least_bytes = batch.size_bytes().min(self.spares.full_bytes as usize);
        self.start_segment(
            least_bytes.max(batch.frames[0].len()) as u32,
            self.grown_bytes(),
            when_full,
        )
    }

    fn stop_on_failure(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.check()?;
        work(self).inspect_err(|error| self.stop(error))
    }

    /// Writes the frames of `batch`, and notes in it where they went. Does not sync them.
    pub fn write(&mut self, batch: &mut FrameBatch) -> Result<()> {
        self.stop_on_failure(|log| {
            while let Some(next) = batch.frames.get(batch.addresses.len()) {
                if next.len() > log.active.free_bytes() {
                    log.start_segment(next.len() as u32, log.grown_bytes(), WhenFull::Allow)?;
                }
                log.write_fitting(batch)?;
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

    /// Writes as many of the batch's unwritten frames as fit the active segment.
    fn write_fitting(&mut self, batch: &mut FrameBatch) -> Result<()> {
        let active = &mut self.active;
        let frames = &batch.frames[batch.addresses.len()..];
        let (start, free_bytes) = (frames[0].start, active.free_bytes());
        let mut end = start;
        for frame in frames.iter().take_while(|frame| frame.end - start <= free_bytes) {
            let (header, body) = batch.buffer[frame.clone()].split_at_mut(HEADER_BYTES);
            let fields = FrameHeader::new(
                FrameKind::Record,
                active.next_sequence,
                active.synced_offset,
                body,
            );
            header.copy_from_slice(&fields.encode(active.salt));
            active.next_sequence += 1;
            let offset = active.end + (frame.start - start + HEADER_BYTES) as u32;
            batch.addresses.push(LogAddress { segment: active.number, offset });
            end = frame.end;
        }
        self.needs_sync_marker = true;
        active.write(&batch.buffer[start..end])
    }

    pub fn sync(&mut self) -> Result<()> {
        self.stop_on_failure(|log| log.active.sync())
    }

    /// Records that the last group was synced, so that damage to it is not taken for a torn tail.
    pub fn write_sync_marker(&mut self) -> Result<()> {
        if self.needs_sync_marker { self.mark(FrameKind::SyncMarker) } else { Ok(()) }
    }

    pub fn close(mut self) -> Result<()> {
        if !self.has_begun {
            return Ok(());
        }
        if self.dir.lost_claim().is_some() {
            return self.active.sync();
        }
        self.mark(FrameKind::Closed)?;
        // The next open begins another segment, so the rest of this one would never be used.
        self.active.file.resize(u64::from(self.active.end) + HEADER_BYTES as u64)
    }

    fn mark(&mut self, kind: FrameKind) -> Result<()> {
        self.needs_sync_marker = false;
        self.stop_on_failure(|log| {
            log.active.sync()?;
            log.active.write_marker(kind)?;
            log.active.sync()
        })
    }

    /// Makes the active segment an empty one, and returns its number.
    pub fn seal(&mut self) -> Result<SegmentNumber> {
        // On a full disk, a compaction that fails again and again must not use the reserve up.
        if self.active.end == FRAMES_OFFSET && !self.active.is_recycled {
            return self.check_in_place().map(|()| self.active.number);
        }
        let size_bytes = self.active.end.next_power_of_two();
        self.start_segment(
            0,
            size_bytes.clamp(SMALLEST_BYTES, self.spares.full_bytes),
            WhenFull::Allow,
        )?;
        Ok(self.active.number)
    }

    /// Starts a segment that has room for a frame of `frame_bytes`.
    fn start_segment(
        &mut self,
        frame_bytes: u32,
        size_bytes: u32,
        when_full: WhenFull,
    ) -> Result<()> {
        self.sync()?;
        let head = self.active.next_head();
        let spare =
            self.spares.take(FRAMES_OFFSET + frame_bytes + MARKERS_BYTES, size_bytes, when_full)?;
        let file = write_head(&self.dir, &spare, head)?;
        // Up to here a failure leaves the active segment usable.
        self.stop_on_failure(|log| {
            let (active, segment) = rename_to_segment(&log.dir, file, &spare, head)?;
            log.started.push(segment);
            log.needs_sync_marker = false;
            let mut ended = std::mem::replace(&mut log.active, active);
            ended.write_marker(FrameKind::Continued)?;
            match log.spares.space.is_tight() {
                true => ended.file.resize(ended.end.into()),
                false => Ok(()),
            }
        })
    }
}
