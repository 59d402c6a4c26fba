//! Finds out whether a file is a SQLite database or JSON text, and reads it.

use std::{fs::File, path::Path};

use anyhow::Result;
use indicatif::ProgressBar;

use super::sqlite::Database;
use crate::input::{Sink, file_kind, text};

pub enum Source<'a> {
    Sqlite(Box<Database>),
    Text(&'a Path),
}

impl<'a> Source<'a> {
    /// Fails if the file is missing, or is of a kind that cannot be imported.
    pub fn detect(path: &'a Path) -> Result<Self> {
        if path == text::STANDARD_INPUT {
            return Ok(Self::Text(path));
        }
        file_kind::check_not_directory(path)?;
        // Reading the start of a pipe would use those bytes up.
        if !path.is_file() {
            return Ok(Self::Text(path));
        }
        let head = file_kind::read_head(&mut File::open(path)?)?;
        if head.starts_with(file_kind::SQLITE_MAGIC) {
            return Ok(Self::Sqlite(Box::new(Database::open(path, &head)?)));
        }
        file_kind::check_text(path, &head)?;
        Ok(Self::Text(path))
    }

    pub fn read(self, bar: &ProgressBar, sink: Sink<'_>) -> Result<()> {
        match self {
            Self::Sqlite(database) => database.read(bar, sink),
            Self::Text(path) => text::read_documents(path, bar, sink),
        }
    }
}
