//! Reads a SQLite file that another program may be writing, and changes nothing in it.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};

/// The byte of the file's header that is 2 in write-ahead mode.
const JOURNAL_MODE_OFFSET: usize = 18;
/// How long a read waits for writers to release the file.
const LOCK_WAIT: Duration = Duration::from_secs(60);
/// Writes that are further apart than this give a file different modification times.
const FILE_CLOCK_TICK: Duration = Duration::from_millis(20);

pub struct LiveFile {
    path: PathBuf,
    connection: Connection,
    /// The file's modification time, for as long as it is read without locks.
    at_rest_since: Option<SystemTime>,
}

impl LiveFile {
    /// `head` is the start of the file.
    pub fn open(path: &Path, head: &[u8]) -> Result<Self> {
        // In write-ahead mode a reader that takes locks leaves side files behind, and needs the right
        // to create them. With no log beside it, nobody has the database open, and it needs no locks.
        let path = path.canonicalize()?;
        let mut at_rest_since = None;
        if head.get(JOURNAL_MODE_OFFSET) == Some(&2) {
            let modified = path.metadata()?.modified()?;
            std::thread::sleep(FILE_CLOCK_TICK);
            let mut log = path.clone().into_os_string();
            log.push("-wal");
            at_rest_since = (!Path::new(&log).exists()).then_some(modified);
        }
        Ok(Self { connection: connect(&path, at_rest_since.is_some())?, path, at_rest_since })
    }

    /// Runs `read` on one consistent view. Writers may have to wait until it returns, so it must be
    /// short. It may run twice.
    pub fn read<T>(&mut self, read: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        let transaction = self.connection.transaction()?;
        let result = read(&transaction);
        drop(transaction);
        if let Some(modified) = self.at_rest_since
            && self.path.metadata()?.modified()? != modified
        {
            // A writer has come, so what was read without locks may be a mix of old and new pages.
            (self.connection, self.at_rest_since) = (connect(&self.path, false)?, None);
            return self.read(read);
        }
        result
    }
}

fn connect(path: &Path, is_immutable: bool) -> Result<Connection> {
    let path = percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
    let connection = Connection::open_with_flags(
        format!("file:{path}?immutable={}", u8::from(is_immutable)),
        OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(LOCK_WAIT)?;
    Ok(connection)
}
