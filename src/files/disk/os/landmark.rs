//! Tells whether a path still leads to the file or directory that was opened through it.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use crate::files::disk::ClaimLost;

/// An open file or directory, with the path that it had when it was opened.
#[derive(Debug)]
pub struct Landmark {
    path: PathBuf,
    /// While it is open, no other file can be given its inode's number.
    file: fs::File,
    pub(super) device: u64,
    pub(super) inode: u64,
}

impl Landmark {
    pub(super) fn new(path: PathBuf, file: fs::File) -> io::Result<Self> {
        let status = file.metadata()?;
        Ok(Self { path, file, device: status.dev(), inode: status.ino() })
    }

    /// The open file or directory.
    pub fn file(&self) -> &fs::File {
        &self.file
    }

    /// Fails if the path now leads to nothing, or to something else.
    pub fn check(&self) -> Result<(), ClaimLost> {
        let is_in_place = match self.path.metadata() {
            Ok(status) => (status.dev(), status.ino()) == (self.device, self.inode),
            // A process that has given up its privileges may no longer be allowed to look.
            Err(error) => !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        };
        if is_in_place { Ok(()) } else { Err(ClaimLost::Displaced) }
    }
}
