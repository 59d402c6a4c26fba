//! Opens a SQLite database, and passes it to the reader for its kind.

use std::path::Path;

use anyhow::Result;
use indicatif::ProgressBar;

use super::{
    adk, langgraph,
    live_file::LiveFile,
    names::Names,
    openai_agents,
    schema::{self, Kind},
};
use crate::input::Sink;

pub struct Database {
    file: LiveFile,
    pub kind: Kind,
}

impl Database {
    /// Opens a SQLite file that starts with `head`, if it is of a kind that can be imported.
    pub fn open(path: &Path, head: &[u8]) -> Result<Self> {
        let mut file = LiveFile::open(path, head)?;
        Ok(Self { kind: file.read(schema::detect)?, file })
    }

    pub fn read(mut self, names: &Names, bar: &ProgressBar, sink: Sink<'_>) -> Result<()> {
        let file = &mut self.file;
        match &self.kind {
            Kind::Adk(language) => adk::read(file, *language, bar, sink),
            Kind::LangGraph => langgraph::read(file, names, bar, sink),
            Kind::OpenAiAgents { table } => openai_agents::read(file, table, names, bar, sink),
        }
    }
}
