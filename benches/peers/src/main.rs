//! Times sessiondb beside other embedded engines, in one run and at equal durability.
//!
//! It prints one line of JSON for each figure. `benches/report.py` turns those into tables.

mod append;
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

    /// Each figure is the median of this many rounds, in which the engines take turns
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

/// Figures by table and engine, in the order in which they first came.
#[derive(Default)]
struct Figures(Vec<((String, String), Vec<f64>)>);

impl Figures {
    fn add(&mut self, table: &str, engine: &str, value: f64) {
        eprintln!("{table}: {engine}: {value:.1}");
        let key = (table.to_owned(), engine.to_owned());
        match self.0.iter_mut().find(|(own, _)| *own == key) {
            Some((_, values)) => values.push(value),
            None => self.0.push((key, vec![value])),
        }
    }
}

fn main() -> Result<()> {
    let Cli { dir, rounds, command } = Cli::parse();
    let (bench, mut figures) = (Bench { dir, rounds }, Figures::default());
    match command {
        Command::Burst => append::burst(&bench, &mut figures)?,
        Command::Sustained => append::sustained(&bench, &mut figures)?,
        Command::Read => read::run(&bench, &mut figures)?,
        Command::Open => open::run(&bench, &mut figures)?,
        Command::OpenOnce { engine, path } => open::once(&engine, &path)?,
    }
    for ((table, engine), mut values) in figures.0 {
        values.sort_by(f64::total_cmp);
        println!(
            "{}",
            serde_json::json!({"table": table, "name": engine, "value": values[values.len() / 2]})
        );
    }
    Ok(())
}
