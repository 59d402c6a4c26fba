//! Brings sessions in from ADK's files and from exports.

mod kind;
pub mod listed;
mod live;
mod merge;
mod report;
mod schema;
mod shared;
mod sqlite;
pub mod text;

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use indicatif::ProgressBar;
use sessiondb::adk::Document;
use sessiondb_net::Connect;

use self::merge::Merge;
use crate::{
    output::{Output, progress},
    target::StoreArg,
};

/// A thread reads up to this many documents ahead of the one that stores them.
const DOCUMENTS_AHEAD: usize = 8;

/// Read ADK's SQLite databases, .session.json files and exports into a store
///
/// The files are not changed. The store is created if need be. Running it again finishes an
/// interrupted import. What the store has with other content is left as it is and reported, and
/// the exit code is then 1.
#[derive(Args)]
pub struct Import {
    #[command(flatten)]
    store: StoreArg,

    /// The files, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Replace the sessions and shared keys that the store has with other content
    #[arg(long)]
    overwrite: bool,
}

/// Gives a document of a file, or the reason why it cannot be read. Work that is left to it is
/// taken off the reading thread.
type Parse = Box<dyn FnOnce() -> Result<Document> + Send>;
type Sink<'a> = &'a mut dyn FnMut(Parse) -> Result<()>;

enum Source {
    Sqlite(Box<sqlite::Database>),
    Text,
}

impl Source {
    fn detect(path: &Path) -> Result<Self> {
        if path == "-" {
            return Ok(Self::Text);
        }
        kind::check_not_directory(path)?;
        // Looking into a pipe would use its bytes up.
        if !path.is_file() {
            return Ok(Self::Text);
        }
        let head = kind::read_head(&mut File::open(path)?)?;
        if head.starts_with(kind::SQLITE_MAGIC) {
            return Ok(Self::Sqlite(Box::new(sqlite::Database::open(path, &head)?)));
        }
        kind::check_text(path, &head)?;
        Ok(Self::Text)
    }

    fn read(self, path: &Path, bar: &ProgressBar, sink: Sink<'_>) -> Result<()> {
        match self {
            Self::Sqlite(database) => database.read(bar, sink),
            Self::Text => text::read(path, bar, sink),
        }
    }
}

impl Import {
    pub fn run(self, output: &Output) -> Result<()> {
        // A file that is missing or of the wrong kind is refused before anything is stored.
        let detect = |path: &PathBuf| Source::detect(path).with_context(|| format!("{path:?}"));
        self.files.iter().try_for_each(|path| detect(path).map(drop))?;
        let open = || self.store.open(Connect::new());
        let mut merge = Merge::new(&open, self.overwrite);
        for path in &self.files {
            let bar = progress(&format!("Importing {}", path.display()), Some(0));
            let (sender, documents) = std::sync::mpsc::sync_channel(DOCUMENTS_AHEAD);
            let read = move || {
                detect(path)?
                    .read(path, &bar, &mut |parse| {
                        sender.send(parse).ok().context("the import has stopped")
                    })
                    .with_context(|| format!("{path:?}"))
            };
            std::thread::scope(|scope| {
                let reader = scope.spawn(read);
                documents.into_iter().try_for_each(|parse| {
                    merge.add(parse().with_context(|| format!("{path:?}")))
                })?;
                // What was read before a file failed is still stored in full, and reported.
                let read = reader.join().expect("the reader does not panic");
                read.or_else(|error| merge.add(Err(error)))
            })?;
        }
        let report = merge.finish()?;
        output.print(&report, || report.to_string())?;
        report.check_complete()
    }
}
