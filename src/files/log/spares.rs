//! Files whose blocks already exist, waiting to become segments.
//!
//! A sync over existing blocks writes no metadata, which makes it much cheaper than one on a
//! growing file. Spares come from writing zeros ahead of need, and from recycling old segments.

use std::sync::{
    Arc,
    atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};

use crate::{
    Error, Result,
    files::{Dir, DiskSpace, FileKind, FileName, WhenFull},
    primitives::{Mutex, Signal},
};

/// A segment's size starts here, so that a new store is small, and follows the rate of writing.
pub(super) const SMALLEST_BYTES: u32 = 64 << 10;
/// Zeros go in this much at a time. Smaller writes take the disk longer, and larger ones make the
/// kernel cache them in units that make each small sync slower.
const ZEROS_BYTES: u32 = 16 << 10;
/// Zeros are synced this often, so that the log's syncs never queue behind many of them.
const SYNC_EVERY_BYTES: u32 = 1 << 20;

/// Spares from this number on were segments, and hold old records.
const FIRST_RECYCLED: u64 = 5_000_000_000;

pub(super) struct Spare {
    pub name: FileName,
    pub size_bytes: u32,
}

impl Spare {
    /// Whether it holds old records.
    pub fn is_recycled(&self) -> bool {
        self.name.number >= FIRST_RECYCLED
    }
}

pub(crate) struct Spares {
    dir: Dir,
    pub space: Arc<DiskSpace>,
    /// The size at which segments stop growing.
    pub full_bytes: u32,
    /// How many spares recycling may pile up.
    most_ready: usize,
    ready: Mutex<Vec<Spare>>,
    wanted_bytes: AtomicU32,
    next_number: AtomicU64,
    /// Raised when [`Spares::prepare`] has work.
    pub signal: Signal,
}

impl Spares {
    pub fn new(dir: Dir, space: Arc<DiskSpace>, full_bytes: u32, most_ready: usize) -> Self {
        Self {
            dir,
            space,
            full_bytes: full_bytes.max(SMALLEST_BYTES),
            most_ready,
            ready: Mutex::default(),
            wanted_bytes: AtomicU32::new(0),
            next_number: AtomicU64::new(1),
            signal: Signal::default(),
        }
    }

    /// Removes the spares of an earlier run, which may be incomplete.
    pub fn remove_leftovers(&self) -> Result<()> {
        self.remove_from(0)
    }

    /// Makes sure that a spare is ready, which shows that the disk takes writes.
    pub fn check_disk_takes_writes(&self) -> Result<()> {
        let spare = self.take(0, SMALLEST_BYTES, WhenFull::Allow)?;
        self.ready.lock().push(spare);
        Ok(())
    }

    /// Asks for a spare to be prepared, unless one is ready.
    pub(super) fn want(&self, size_bytes: u32) {
        self.wanted_bytes.store(size_bytes, Relaxed);
        self.signal.raise();
    }

    /// Prepares the spare that was asked for. Slow, so it runs off the commit path.
    pub fn prepare(&self) -> Result<()> {
        let size_bytes = self.wanted_bytes.swap(0, Relaxed);
        if size_bytes > 0
            && self.ready.lock().is_empty()
            && self.space.admits_segment(size_bytes.into())
        {
            let spare = self.create(size_bytes, size_bytes)?;
            self.ready.lock().push(spare);
        }
        Ok(())
    }

    /// A ready spare of `least_bytes` or more, or else a new file of `size_bytes`, at once.
    pub(super) fn take(
        &self,
        least_bytes: u32,
        size_bytes: u32,
        when_full: WhenFull,
    ) -> Result<Spare> {
        let mut ready = self.ready.lock();
        if let Some(index) = ready.iter().position(|spare| spare.size_bytes >= least_bytes) {
            // Its own space has been taken already.
            self.check_space(self.space.admits(2 * u64::from(ready[index].size_bytes)), when_full)?;
            return Ok(ready.swap_remove(index));
        }
        drop(ready);
        let least_bytes = least_bytes.max(SMALLEST_BYTES);
        if size_bytes > least_bytes
            && self.space.admits_segment(size_bytes.into())
            && let Ok(spare) = self.create(size_bytes, SMALLEST_BYTES)
        {
            return Ok(spare);
        }
        // A disk with no room for a large segment may still have room for this frame.
        self.check_space(self.space.admits_segment(least_bytes.into()), when_full)?;
        let create = || self.create(least_bytes, SMALLEST_BYTES);
        let created = create();
        if created.as_ref().is_err_and(Error::is_lack_of_space) {
            self.check_space(false, when_full)?;
            return self.space.spend_on_log(least_bytes.into(), create);
        }
        created
    }

    /// With no room, new data is refused. Other writes go on, but no new data may use their segment.
    fn check_space(&self, has_room: bool, when_full: WhenFull) -> Result<()> {
        match (!has_room).then(|| self.space.declare_full()) {
            Some(refusal) if when_full == WhenFull::Refuse => Err(refusal),
            _ => Ok(()),
        }
    }

    fn create(&self, size_bytes: u32, zeroed_bytes: u32) -> Result<Spare> {
        let name = FileKind::Spare.numbered(self.next_number.fetch_add(1, Relaxed));
        let file = self.dir.create(name)?;
        let zeros = vec![0; ZEROS_BYTES as usize];
        let mut offsets =
            (0..zeroed_bytes).step_by(zeros.len()).take_while(|_| !self.signal.stopped());
        let filled = offsets.try_for_each(|offset| {
            file.write_at(offset.into(), &zeros)?;
            let end = offset + ZEROS_BYTES;
            if end.is_multiple_of(SYNC_EVERY_BYTES) { file.sync() } else { Ok(()) }
        });
        if let Err(error) =
            filled.and_then(|()| file.allocate(size_bytes.into())).and_then(|()| file.sync())
        {
            // On a full disk, the log needs the room more.
            let _ = self.dir.remove(name);
            return Err(error);
        }
        Ok(Spare { name, size_bytes })
    }

    /// Keeps a segment that nothing refers to as a spare, if it is of use, or else removes it.
    pub fn recycle(&self, segment: FileName) -> Result<()> {
        let is_full_size = self.dir.open(segment)?.size_bytes()? == u64::from(self.full_bytes);
        if !is_full_size || self.ready.lock().len() >= self.most_ready {
            return self.dir.remove(segment);
        }
        let name = FileKind::Spare.numbered(FIRST_RECYCLED + segment.number);
        self.dir.rename(segment, name)?;
        // The old name must not come back with new content after a crash.
        self.dir.sync()?;
        self.ready.lock().push(Spare { name, size_bytes: self.full_bytes });
        Ok(())
    }

    /// Removes the ready spares, and with them what recycled ones still hold.
    pub fn clear(&self) -> Result<()> {
        let ready = std::mem::take(&mut *self.ready.lock());
        ready.iter().try_for_each(|spare| self.dir.remove(spare.name))
    }

    /// Removes the recycled files that a failure has left out of the ready ones. Call it after
    /// [`Spares::clear`], while the log is not taking one.
    pub fn remove_strays(&self) -> Result<()> {
        self.remove_from(FIRST_RECYCLED)
    }

    fn remove_from(&self, first: u64) -> Result<()> {
        let is_stray = |name: &FileName| name.kind == FileKind::Spare && name.number >= first;
        self.dir.list()?.into_iter().filter(is_stray).try_for_each(|name| self.dir.remove(name))
    }
}
