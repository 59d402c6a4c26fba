//! A disk in memory that can fail, and lose power.

mod content;
mod io;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak},
};

use content::Content;
use fastrand::Rng;
use parking_lot::Mutex;

/// A directory in memory that keeps what is durable apart from what is merely written.
///
/// All its choices follow from a seed. A crash does not change it, but gives a copy as the crash
/// would leave it, so one run can be crashed at every step.
///
/// ```
/// use sessiondb::{Event, Options, SessionKey, disk::FaultyDisk};
///
/// let (disk, key) = (FaultyDisk::new(7), SessionKey::new("app", "user", "id"));
/// let store = Options::new().open_on(disk.clone())?;
/// store.append(&key, Event::user("hello")).create_if_missing().wait()?;
///
/// let recovered = Options::new().open_on(disk.after_power_loss())?;
/// assert_eq!(recovered.get(&key).wait()?.map(|session| session.events.len()), Some(1));
/// # Ok::<(), sessiondb::Error>(())
/// ```
#[derive(Clone)]
pub struct FaultyDisk(Arc<Mutex<Volume>>);

/// Something that is about to change the disk.
#[derive(Debug, Clone, Copy)]
pub struct Step<'a> {
    /// What it is.
    pub kind: StepKind,
    /// The file's name. Empty for the directory.
    pub name: &'a str,
}

/// The kinds of [`Step`], named as the methods of [`Disk`](super::Disk) and [`File`](super::File).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum StepKind {
    CreateDir,
    Create,
    Write,
    Resize,
    Sync,
    Rename,
    Remove,
    SyncDir,
}

/// How a step fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// `EIO`. A write may store some of its bytes. A sync may drop dirty pages that reads still show.
    Io,
    /// `ENOSPC`, with the same effects.
    NoSpace,
    /// A sync that reports success and does nothing, as a disk with a lying cache does.
    Ignored,
}

type Hook = Arc<dyn Fn(&FaultyDisk, Step<'_>) -> Option<Fault> + Send + Sync>;
type Inode = Arc<Mutex<Content>>;
/// A change to the directory: the name that goes, and the name that comes.
type Relink = (Option<String>, Option<(String, Inode)>);

#[derive(Clone)]
struct Volume {
    rng: Rng,
    /// Whether the directory's own name is durable.
    is_rooted: bool,
    names: BTreeMap<String, Inode>,
    durable_names: BTreeMap<String, Inode>,
    /// The changes of name since the directory was synced.
    relinks: Vec<Relink>,
    lock: Weak<()>,
    hook: Option<Hook>,
}

impl Volume {
    fn relink(&mut self, from: Option<&str>, to: Option<(&str, Inode)>) {
        let relink = (from.map(String::from), to.map(|(name, inode)| (name.into(), inode)));
        apply_relink(&mut self.names, &relink);
        self.relinks.push(relink);
    }
}

fn apply_relink(names: &mut BTreeMap<String, Inode>, (from, to): &Relink) {
    from.as_ref().map(|from| names.remove(from));
    names.extend(to.clone());
}

impl FaultyDisk {
    /// An empty disk.
    pub fn new(seed: u64) -> Self {
        Self::of(Rng::with_seed(seed), false, BTreeMap::new())
    }

    fn of(rng: Rng, is_rooted: bool, names: BTreeMap<String, Inode>) -> Self {
        let (durable_names, relinks, lock) = (names.clone(), Vec::new(), Weak::new());
        Self(Arc::new(Mutex::new(Volume {
            rng,
            is_rooted,
            names,
            durable_names,
            relinks,
            lock,
            hook: None,
        })))
    }

    /// Calls `hook` before each step. It may take crashed copies, and may make the step fail.
    pub fn before_each_step(
        &self,
        hook: impl Fn(&Self, Step<'_>) -> Option<Fault> + Send + Sync + 'static,
    ) {
        self.0.lock().hook = Some(Arc::new(hook));
    }

    /// A copy as the death of the process leaves it: all that was written shows, and what was not
    /// synced can still be lost.
    #[must_use]
    pub fn after_kill(&self) -> Self {
        let mut volume = self.0.lock();
        let mut copy =
            Volume { rng: volume.rng.fork(), lock: Weak::new(), hook: None, ..volume.clone() };
        let mut copies = BTreeMap::new();
        let relinked = copy.relinks.iter_mut().filter_map(|(_, to)| Some(&mut to.as_mut()?.1));
        for inode in copy.names.values_mut().chain(copy.durable_names.values_mut()).chain(relinked)
        {
            let fresh = || Arc::new(Mutex::new(inode.lock().clone()));
            *inode = copies.entry(Arc::as_ptr(inode)).or_insert_with(fresh).clone();
        }
        Self(Arc::new(Mutex::new(copy)))
    }

    /// A copy as a power loss leaves it. Each unsynced sector, file length and change to the
    /// directory is kept or lost on its own.
    #[must_use]
    pub fn after_power_loss(&self) -> Self {
        let volume = &mut *self.0.lock();
        let (mut rng, mut names) = (volume.rng.fork(), volume.durable_names.clone());
        volume
            .relinks
            .iter()
            .filter(|_| rng.bool())
            .for_each(|relink| apply_relink(&mut names, relink));
        let is_rooted = volume.is_rooted || rng.bool();
        names.retain(|_, inode| {
            let content = inode.lock().after_power_loss(&mut rng);
            *inode = Arc::new(Mutex::new(content));
            is_rooted
        });
        Self::of(rng, is_rooted, names)
    }

    /// The name and the bytes of each file, as reads show them.
    pub fn files(&self) -> Vec<(String, Arc<Vec<u8>>)> {
        self.0
            .lock()
            .names
            .iter()
            .map(|(name, inode)| (name.clone(), inode.lock().visible.clone()))
            .collect()
    }

    /// Flips one bit of a file at rest.
    pub fn flip_bit(&self, name: &str, offset: usize, bit: u8) {
        if let Some(inode) = self.0.lock().names.get(name) {
            inode.lock().flip(offset, bit % 8);
        }
    }
}

impl fmt::Debug for FaultyDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.files().iter().map(|(name, bytes)| (name, bytes.len()))).finish()
    }
}
