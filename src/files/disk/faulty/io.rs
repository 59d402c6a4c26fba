//! The faulty disk's side of the disk traits.

use std::{io, path::Path};

use super::{Fault, FaultyDisk, Inode, Step, StepKind};
use crate::files::disk::{Disk, File, Lock, MachineTime, Mapping, memory::take_lock, slice};

const EIO: i32 = 5;
const ENOSPC: i32 = 28;

impl FaultyDisk {
    /// Asks the hook. `Ok(false)` means that the step is to report success and do nothing.
    fn step(&self, kind: StepKind, name: &str) -> io::Result<bool> {
        let hook = self.0.lock().hook.clone();
        match hook.and_then(|hook| hook(self, Step { kind, name })) {
            None => Ok(true),
            Some(Fault::Ignored) => Ok(false),
            Some(Fault::Io) => Err(io::Error::from_raw_os_error(EIO)),
            Some(Fault::NoSpace) => Err(io::Error::from_raw_os_error(ENOSPC)),
        }
    }

    fn inode(&self, name: &str) -> io::Result<Inode> {
        self.0.lock().names.get(name).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn handle(&self, name: &str, inode: Inode) -> Box<dyn File> {
        Box::new(Handle { disk: self.clone(), name: name.into(), inode })
    }
}

impl Disk for FaultyDisk {
    fn path(&self) -> &Path {
        Path::new(":faulty:")
    }

    fn create_dir(&self) -> io::Result<()> {
        let is_synced = self.step(StepKind::CreateDir, "")?;
        self.0.lock().is_rooted |= is_synced;
        Ok(())
    }

    fn lock(&self, _name: &str) -> io::Result<Lock> {
        Ok(take_lock(&mut self.0.lock().lock))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.step(StepKind::Create, name)?;
        let inode = Inode::default();
        self.0.lock().relink(None, Some((name, inode.clone())));
        Ok(self.handle(name, inode))
    }

    fn open(&self, name: &str, _writable: bool) -> io::Result<Box<dyn File>> {
        Ok(self.handle(name, self.inode(name)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.step(StepKind::Rename, from)?;
        let inode = self.inode(from)?;
        self.0.lock().relink(Some(from), Some((to, inode)));
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.step(StepKind::Remove, name)?;
        self.inode(name)?;
        self.0.lock().relink(Some(name), None);
        Ok(())
    }

    fn sync_dir(&self) -> io::Result<()> {
        if self.step(StepKind::SyncDir, "")? {
            let mut volume = self.0.lock();
            (volume.durable_names, volume.relinks) = (volume.names.clone(), Vec::new());
        }
        Ok(())
    }

    fn free_bytes(&self) -> Option<u64> {
        self.0.lock().free_bytes()
    }

    fn time(&self) -> MachineTime {
        let clocks = self.0.lock().clocks.clone();
        clocks.read()
    }
}

#[derive(Clone)]
struct Handle {
    disk: FaultyDisk,
    name: String,
    inode: Inode,
}

impl Handle {
    /// The name that the file has now, or else the one that it was opened by.
    fn name(&self) -> String {
        let is_own = |(_, inode): &(&String, &Inode)| Inode::ptr_eq(inode, &self.inode);
        self.disk.0.lock().names.iter().find(is_own).map_or(&self.name, |(name, _)| name).clone()
    }

    fn step(&self, kind: StepKind) -> io::Result<bool> {
        self.disk.step(kind, &self.name())
    }

    /// Fails if the disk has no room for the file to reach this size.
    fn check_room(&self, size_bytes: u64) -> io::Result<()> {
        let growth_bytes = size_bytes.saturating_sub(self.size_bytes()?);
        match self.disk.free_bytes().is_some_and(|free_bytes| free_bytes < growth_bytes) {
            true => Err(io::Error::from_raw_os_error(ENOSPC)),
            false => Ok(()),
        }
    }

    fn check_read(&self) -> io::Result<()> {
        let fails = self.disk.0.lock().read_hook.clone();
        match fails.is_some_and(|fails| fails(&self.name())) {
            true => Err(io::Error::from_raw_os_error(EIO)),
            false => Ok(()),
        }
    }
}

impl File for Handle {
    fn size_bytes(&self) -> io::Result<u64> {
        Ok(self.inode.lock().visible.len() as u64)
    }

    fn resize(&self, size_bytes: u64) -> io::Result<()> {
        self.step(StepKind::Resize)?;
        self.check_room(size_bytes)?;
        self.inode.lock().resize(size_bytes as usize);
        Ok(())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.check_read()?;
        buffer.copy_from_slice(slice(&self.inode.lock().visible, offset as usize, buffer.len())?);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.check_room(offset + bytes.len() as u64)?;
        let step = self.step(StepKind::Write);
        let size_bytes =
            if step.is_ok() { bytes.len() } else { self.disk.0.lock().rng.usize(..=bytes.len()) };
        if size_bytes > 0 {
            self.inode.lock().write(offset as usize, &bytes[..size_bytes]);
        }
        step.map(drop)
    }

    fn sync(&self) -> io::Result<()> {
        let step = self.step(StepKind::Sync);
        match step {
            Ok(true) => self.inode.lock().sync(),
            Ok(false) => {}
            Err(_) => {
                let mut rng = self.disk.0.lock().rng.fork();
                self.inode.lock().fail_sync(&mut rng);
            }
        }
        step.map(drop)
    }

    fn map(&self) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(self.clone()))
    }
}

impl Mapping for Handle {
    fn copy(&self, offset: usize, size_bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        self.check_read()?;
        out.extend_from_slice(slice(&self.inode.lock().visible, offset, size_bytes)?);
        Ok(())
    }
}
