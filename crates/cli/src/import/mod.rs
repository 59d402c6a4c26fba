//! Brings sessions in from the frameworks' files and from exports.
//!
//! One thread reads documents from a `source`, and another `merge`s them into the store. The `report`
//! says what became of them.

mod adk;
mod adk_go;
mod langgraph;
mod live_file;
mod merge;
mod names;
mod on_conflict;
mod openai_agents;
mod report;
mod rows;
mod schema;
mod shared_keys;
mod source;
mod sqlite;
mod write_queue;

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
};

use anyhow::{Context, Result};
use clap::Args;

use self::{merge::Merge, names::Names, on_conflict::OnConflict, source::Source};
use crate::{
    output::{Output, progress_bar},
    target::StoreArg,
};

/// A thread reads up to this many documents ahead of the one that stores them.
const DOCUMENTS_AHEAD: usize = 8;

/// Read the frameworks' SQLite databases, .session.json files and exports into a store
///
/// It reads the databases of ADK for Python and Go, LangGraph and the OpenAI Agents SDK. The files are not changed. The store is created if need be. Running it again finishes an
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

    #[command(flatten)]
    names: Names,
}

impl Import {
    pub fn run(self, output: Output) -> Result<()> {
        // A file that is missing or of the wrong kind is refused before anything is stored.
        for path in &self.files {
            Source::detect(path)
                .and_then(|source| source.check_names(&self.names))
                .with_context(|| format!("{path:?}"))?;
        }
        let on_conflict = if self.overwrite { OnConflict::Overwrite } else { OnConflict::Keep };
        let mut merge = Merge::new(&self.store, on_conflict);
        for path in &self.files {
            import_file(path, &self.names, &mut merge)?;
        }
        let report = merge.finish()?;
        output.print(&report, || report.to_string())?;
        report.check_complete()
    }
}

/// Fails only if the store does. What is wrong with the file goes in the report.
fn import_file(path: &Path, names: &Names, merge: &mut Merge<'_>) -> Result<()> {
    let bar = progress_bar(&format!("Importing {}", path.display()));
    let (sender, documents) = mpsc::sync_channel(DOCUMENTS_AHEAD);
    let read = move || {
        let mut send = |parse| sender.send(parse).ok().context("the import has stopped");
        Source::detect(path)?.read(names, &bar, &mut send)
    };
    let file_name = format!("{path:?}");
    std::thread::scope(|scope| {
        let reader = scope.spawn(read);
        for parse in documents {
            match parse() {
                Ok(document) => merge.add(document)?,
                Err(error) => merge.add_failure(&error.context(file_name.clone())),
            }
        }
        // If the file fails partway, the documents before that point are still stored.
        if let Err(error) = reader.join().expect("the reader does not panic") {
            merge.add_failure(&error.context(file_name));
        }
        Ok(())
    })
}
