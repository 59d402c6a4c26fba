//! Reads a SQLite file that another program may be writing, and changes nothing in it.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};

/// Where the file's header has its journal mode, and the value there for write-ahead mode.
const JOURNAL_MODE_OFFSET: usize = 18;
const WRITE_AHEAD_MODE: u8 = 2;
/// How long a read waits for writers to release the file.
const LOCK_WAIT: Duration = Duration::from_secs(60);
/// Writes that are further apart than this give a file different modification times.
const FILE_CLOCK_TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
enum Locking {
    /// Reads take SQLite's locks.
    On,
    /// Reads take no locks. They are sound as long as the file still has this modification time.
    Off { modified: SystemTime },
}

pub struct LiveFile {
    path: PathBuf,
    connection: Connection,
    locking: Locking,
}

impl LiveFile {
    /// `head` is the start of the file.
    pub fn open(path: &Path, head: &[u8]) -> Result<Self> {
        // In write-ahead mode a reader that takes locks leaves side files behind, and needs the right
        // to create them. With no log beside it, nobody has the database open, and it needs no locks.
        let path = path.canonicalize()?;
        let mut locking = Locking::On;
        if head.get(JOURNAL_MODE_OFFSET) == Some(&WRITE_AHEAD_MODE) {
            let modified = path.metadata()?.modified()?;
            // After this pause, any write gives the file another modification time.
            std::thread::sleep(FILE_CLOCK_TICK);
            let mut log = path.clone().into_os_string();
            log.push("-wal");
            if !Path::new(&log).exists() {
                locking = Locking::Off { modified };
            }
        }
        Ok(Self { connection: connect(&path, locking)?, path, locking })
    }

    /// Runs `read` on one consistent view. Writers may have to wait until it returns, so it must be
    /// short. It may run twice.
    pub fn read<T>(&mut self, read: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        let transaction = self.connection.transaction()?;
        let result = read(&transaction);
        drop(transaction);
        if let Locking::Off { modified } = self.locking
            && self.path.metadata()?.modified()? != modified
        {
            // A writer has come, so what was read without locks may be a mix of old and new pages.
            self.connection = connect(&self.path, Locking::On)?;
            self.locking = Locking::On;
            return self.read(read);
        }
        result
    }
}

fn connect(path: &Path, locking: Locking) -> Result<Connection> {
    let is_immutable = matches!(locking, Locking::Off { .. });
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
