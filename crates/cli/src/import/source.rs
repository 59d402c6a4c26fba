//! Finds out whether a file is a SQLite database or JSON text, and reads it.

use std::{fs::File, path::Path};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;

use super::{names::Names, schema::Kind, sqlite::Database};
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

    /// Fails if `--app` or `--user` was given, and would have no effect on this file.
    pub fn check_names(&self, names: &Names) -> Result<()> {
        let kind = if let Self::Sqlite(database) = self { Some(&database.kind) } else { None };
        let is_of_agents_sdk = matches!(kind, Some(Kind::OpenAiAgents { .. }));
        let lacks_app = is_of_agents_sdk || matches!(kind, Some(Kind::LangGraph));
        ensure!(names.app.is_none() || lacks_app, "it names its own apps, so leave out --app");
        ensure!(
            names.user.is_none() || is_of_agents_sdk,
            "it names its own users, so leave out --user"
        );
        Ok(())
    }

    pub fn read(self, names: &Names, bar: &ProgressBar, sink: Sink<'_>) -> Result<()> {
        match self {
            Self::Sqlite(database) => database.read(names, bar, sink),
            Self::Text(path) => text::read_documents(path, bar, sink),
        }
    }
}
