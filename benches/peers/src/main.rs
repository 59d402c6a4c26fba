//! Times sessiondb beside other embedded engines, in one run and at equal durability.
//!
//! It prints one line of JSON for each sample. `benches/report.py` turns those into tables.

mod append;
mod growth;
mod open;
mod peers;
mod read;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[derive(Parser)]
struct Cli {
    /// Where the scratch folders go
    #[arg(long, default_value = ".")]
    dir: PathBuf,

    /// How many rounds there are, in which the engines take turns
    #[arg(long, default_value_t = 3)]
    rounds: usize,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Synced appends in a short burst, from 1 and from 64 writers
    Burst,
    /// 64 writers over 2 GB, with compaction running
    Sustained,
    /// Reading 200-event sessions, recent ones and old ones from a cold page cache
    Read,
    /// Opening a large store: time and memory
    Open,
    /// Disk and memory under a churn of creates and deletes
    Growth,
    #[command(hide = true)]
    OpenOnce { engine: String, path: PathBuf },
}

pub struct Bench {
    dir: PathBuf,
    rounds: usize,
}

impl Bench {
    fn scratch(&self) -> Result<tempfile::TempDir> {
        // What the last engine left to write back must not be charged to the next.
        rustix::fs::sync();
        Ok(tempfile::Builder::new().prefix("sessiondb-peers-").tempdir_in(&self.dir)?)
    }
}

fn sample(table: &str, name: &str, value: f64) {
    println!("{}", serde_json::json!({"table": table, "name": name, "value": value}));
}

fn main() -> Result<()> {
    let Cli { dir, rounds, command } = Cli::parse();
    let bench = Bench { dir, rounds };
    match command {
        Command::Burst => append::burst(&bench),
        Command::Sustained => append::sustained(&bench),
        Command::Read => read::run(&bench),
        Command::Open => open::run(&bench),
        Command::Growth => growth::run(&bench),
        Command::OpenOnce { engine, path } => open::once(&engine, &path),
    }
}
