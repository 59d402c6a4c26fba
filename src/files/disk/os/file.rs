//! An open file of the operating system, and a mapping of it.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::fs::{FileExt, MetadataExt},
};

use crate::files::disk::{File, Mapping};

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

    #[cfg(target_os = "linux")]
    fn erase(&self, offset: u64, size_bytes: usize) -> io::Result<()> {
        match punch_hole(self, offset, size_bytes as u64) {
            Err(rustix::io::Errno::OPNOTSUPP) => self.write_all_at(&vec![0; size_bytes], offset),
            result => Ok(result?),
        }
    }

    #[cfg(target_os = "linux")]
    fn frees_erased_blocks(&self) -> bool {
        // A hole past the end changes nothing.
        self.size_bytes().is_ok_and(|end| punch_hole(self, end, 1).is_ok())
    }

    fn used_bytes(&self) -> io::Result<u64> {
        let metadata = self.metadata()?;
        Ok(metadata.len().min(metadata.blocks() * 512))
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn is_removed(&self) -> bool {
        use rustix::fs::{AtFlags, StatxFlags, statx};
        // Asking for the file's times too would make the kernel update them at the next write.
        let status = statx(self, c"", AtFlags::EMPTY_PATH, StatxFlags::NLINK);
        status.is_ok_and(|status| status.stx_nlink == 0)
    }

    fn map(&self) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(memmap2::MmapOptions::new().map_raw_read_only(self)?))
    }
}

#[cfg(target_os = "linux")]
fn punch_hole(file: &fs::File, offset: u64, size_bytes: u64) -> rustix::io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, size_bytes)
}

impl Mapping for memmap2::MmapRaw {
    #[allow(unsafe_code)]
    fn copy(&self, offset: usize, size_bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        if offset.checked_add(size_bytes).is_none_or(|end| end > self.len()) {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: the range is inside the mapping. Only a store that holds the directory's lock maps
        // files, and it asks only for frames that it has finished writing. It never cuts those off or
        // changes them while they are mapped. No reference covers the part still being written.
        let bytes = unsafe { std::slice::from_raw_parts(self.as_ptr().add(offset), size_bytes) };
        out.extend_from_slice(bytes);
        Ok(())
    }
}
