//! The operating system's file system.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    process,
};

use super::{Disk, File, Lock, Mapping, ParentOnly};

const DIR_MODE: u32 = 0o700;
const FILE_MODE: u32 = 0o600;

/// A directory on a real disk. What it creates is private to its owner.
#[derive(Debug, Clone)]
pub struct OsDisk {
    dir: PathBuf,
}

impl OsDisk {
    /// The directory at `path`, which a later change of working directory does not move.
    pub fn new(path: impl AsRef<Path>) -> crate::Result<Self> {
        Ok(Self {
            dir: std::path::absolute(&path).map_err(crate::Error::io("find", path.as_ref()))?,
        })
    }

    fn open_private(&self, name: &str, truncate: bool) -> io::Result<fs::File> {
        let mut options = fs::File::options();
        options.read(true).write(true).create(true).truncate(truncate).mode(FILE_MODE);
        let file = options.custom_flags(libc::O_NOFOLLOW).open(self.dir.join(name))?;
        // What root makes in an app's directory must not lock the app out.
        let dir = self.dir.metadata()?;
        if dir.uid() != 0 && file.metadata()?.uid() == 0 {
            if_permitted(fchown(&file, Some(dir.uid()), Some(dir.gid())))?;
        }
        Ok(file)
    }
}

impl Disk for OsDisk {
    fn path(&self) -> &Path {
        &self.dir
    }

    fn create_dir(&self) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(DIR_MODE).create(&self.dir)?;
        // An empty directory was made for the store. One with other files keeps its mode.
        if fs::read_dir(&self.dir)?.next().is_none() {
            if_permitted(fs::set_permissions(&self.dir, fs::Permissions::from_mode(DIR_MODE)))?;
        }
        // Any ancestor may be new, if not from this call then from one that was killed.
        self.dir.ancestors().skip(1).try_for_each(|parent| if_permitted(sync_path(parent)))
    }

    fn lock(&self, name: &str) -> io::Result<Lock> {
        let guard = ParentOnly::new(self.open_private(name, false)?);
        let file = &*guard;
        match file.try_lock() {
            Ok(()) => {
                let pid = process::id();
                // The id only improves a message, and a full disk must not keep readers out.
                let _ = file.write_all_at(format!("{pid:<10}\n").as_bytes(), 0);
                Ok(Lock::Taken(Box::new(LockGuard(guard))))
            }
            Err(fs::TryLockError::WouldBlock) => {
                Ok(Lock::Busy(io::read_to_string(file)?.trim().parse().ok()))
            }
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    fn list(&self) -> io::Result<Vec<String>> {
        match fs::read_dir(&self.dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.file_name().display().to_string())).collect(),
        }
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(self.open_private(name, true)?))
    }

    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::options().read(true).write(writable).open(self.dir.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.dir.join(from), self.dir.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.dir.join(name))
    }

    fn sync_dir(&self) -> io::Result<()> {
        sync_path(&self.dir)
    }
}

fn sync_path(path: &Path) -> io::Result<()> {
    fs::File::open(path)?.sync_all()
}

/// Passes over directories that are not ours to change: others' own, and read-only mounts.
fn if_permitted(result: io::Result<()>) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    match result {
        Err(e) if matches!(e.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput) => {
            Ok(())
        }
        result => result,
    }
}

struct LockGuard(ParentOnly<fs::File>);

impl Drop for LockGuard {
    fn drop(&mut self) {
        // A spawned process shares the lock until it execs, so closing the file may not release it.
        let _ = self.0.unlock();
    }
}

impl File for fs::File {
    fn size_bytes(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn resize(&self, size_bytes: u64) -> io::Result<()> {
        self.set_len(size_bytes)
    }

    #[cfg(target_os = "linux")]
    fn allocate(&self, size_bytes: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, size_bytes) {
            Err(rustix::io::Errno::OPNOTSUPP) => self.set_len(size_bytes),
            result => Ok(result?),
        }
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    #[cfg(target_os = "linux")]
    fn read_ahead(&self, offset: u64, size_bytes: u64) {
        let _ = rustix::fs::fadvise(
            self,
            offset,
            size_bytes.try_into().ok(),
            rustix::fs::Advice::WillNeed,
        );
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn map(&self) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(memmap2::MmapOptions::new().map_raw_read_only(self)?))
    }
}

impl Mapping for memmap2::MmapRaw {
    #[allow(unsafe_code)]
    fn copy(&self, offset: usize, size_bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        if offset.checked_add(size_bytes).is_none_or(|end| end > self.len()) {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: the range is inside the mapping, and the file never shrinks while it is mapped.
        // The store asks only for frames that it has finished writing, and it holds the directory's
        // lock, so these bytes do not change. No reference covers the part still being written.
        let bytes = unsafe { std::slice::from_raw_parts(self.as_ptr().add(offset), size_bytes) };
        out.extend_from_slice(bytes);
        Ok(())
    }
}
