//! Recognises files that cannot be read as sessions, so that the error can say what a file is and
//! what to do with it.

use std::{ffi::OsStr, io::Read, path::Path};

use anyhow::{Result, bail};

/// How much of a file's start tells what it is.
const HEAD_BYTES: u64 = 512;
pub const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

const USE_EXPORT: &str =
    "To copy a store's sessions, run `sessiondb export STORE | sessiondb import DIR -`";
const USE_DATABASE: &str = "Import the database itself, with this file beside it";
const USE_COPY: &str =
    "Copy the sessions from the running database with `sessiondb.adk.copy_sessions`";

/// A kind of file that starts with known bytes.
struct Kind {
    magic: &'static [u8],
    name: &'static str,
    advice: &'static str,
}

const fn kind(magic: &'static [u8], name: &'static str, advice: &'static str) -> Kind {
    Kind { magic, name, advice }
}

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    kind(b"\x1f\x8b", "compressed with gzip", "Unpack it first with `gzip -dk FILE`"),
    kind(b"\x28\xb5\x2f\xfd", "compressed with zstd", "Unpack it first with `zstd -d FILE`"),
    kind(b"BZh", "compressed with bzip2", "Unpack it first with `bzip2 -dk FILE`"),
    kind(b"\xfd7zXZ\0", "compressed with xz", "Unpack it first with `xz -dk FILE`"),
    kind(b"\x04\x22\x4d\x18", "compressed with lz4", "Unpack it first with `lz4 -d FILE`"),
    kind(b"PK\x03\x04", "a compressed zip archive", "Unpack it first with `unzip FILE`"),
    kind(b"7z\xbc\xaf\x27\x1c", "a compressed 7z archive", "Unpack it first with `7z x FILE`"),
    kind(b"sdb-", "one file of a sessiondb store", USE_EXPORT),
    kind(SQLITE_MAGIC, "a SQLite database", "Only `sessiondb import` reads one, and it needs the file's name, not a pipe"),
    kind(b"\x37\x7f\x06", "the write-ahead log (-wal) of a SQLite database", USE_DATABASE),
    kind(b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7", "the journal of a SQLite database", USE_DATABASE),
    kind(b"PRAGMA foreign_keys=OFF;", "an SQL dump of a SQLite database", "Run `sqlite3 NEW.db < FILE`, and import NEW.db"),
    kind(b"BEGIN TRANSACTION;", "an SQL dump of a SQLite database", "Run `sqlite3 NEW.db < FILE`, and import NEW.db"),
    kind(b"PGDMP", "a PostgreSQL dump", USE_COPY),
    kind(b"--\n-- PostgreSQL database", "a PostgreSQL dump", USE_COPY),
    kind(b"--\r\n-- PostgreSQL database", "a PostgreSQL dump", USE_COPY),
    kind(b"-- MySQL dump", "a MySQL dump", USE_COPY),
    kind(b"PAR1", "a Parquet file", "Write its sessions as ADK's JSON, one a line"),
    kind(b"\x80\x04", "a Python pickle", "Load it in Python, and save each session's `model_dump_json()`"),
    kind(b"\x80\x05", "a Python pickle", "Load it in Python, and save each session's `model_dump_json()`"),
];

const TAR_MAGIC_OFFSET: usize = 257;
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

/// Reads as much of a file as [`check_text`] needs.
pub fn read_head(file: &mut impl Read) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// Refuses a file whose first bytes show that it is not JSON text.
pub fn check_text(path: &Path, head: &[u8]) -> Result<()> {
    if let Some(Kind { name, advice, .. }) = KINDS.iter().find(|kind| head.starts_with(kind.magic))
    {
        bail!("it is {name}. {advice}");
    }
    let is_json = head.trim_ascii_start().starts_with(b"{");
    if is_store_file(path) && !is_json {
        bail!("it is one file of a sessiondb store. {USE_EXPORT}");
    }
    let is_binary = head.contains(&0) && !UTF16_MARKS.iter().any(|mark| head.starts_with(mark));
    if !is_binary && !head.is_empty() {
        return Ok(());
    }
    // These files can be empty or start with zeros.
    let name = path.to_string_lossy();
    if let Some(suffix) = ["-wal", "-shm", "-journal"].iter().find(|end| name.ends_with(*end)) {
        bail!("it is the {suffix} file of a SQLite database. {USE_DATABASE}");
    }
    if head.get(TAR_MAGIC_OFFSET..).is_some_and(|rest| rest.starts_with(b"ustar")) {
        bail!("it is a tar archive. Unpack it first with `tar -xf FILE`");
    }
    if is_binary {
        bail!(
            "it is a binary file, or UTF-16 with no byte order mark. JSON must be in UTF-8, or in UTF-16 with that mark"
        );
    }
    Ok(())
}

/// Refuses a directory.
pub fn check_not_directory(path: &Path) -> Result<()> {
    if !path.metadata()?.is_dir() {
        return Ok(());
    }
    if path.read_dir()?.flatten().any(|entry| is_store_file(&entry.path())) {
        bail!("it is the directory of a sessiondb store. {USE_EXPORT}");
    }
    bail!("it is a directory; name the files in it")
}

fn is_store_file(path: &Path) -> bool {
    path.extension() == Some(OsStr::new("sdb"))
}
