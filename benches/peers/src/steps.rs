//! Benchmarks whose every step runs in a new process.
//!
//! So no step inherits another's heap or caches, and a build of this program against release 0.1.0
//! can take the same steps. That is why this crate may use only the API that 0.1.0 has.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use sessiondb::{Durability, Options, Store};
use tempfile::TempDir;

use crate::{
    Bench,
    usage::{DiskUse, Written, millis_since},
};

/// `main` says which function each of these runs.
#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Step {
    FillIdle,
    OpenIdle,
    ChangeIdle,
    MigrateIdle,
    FillSqlite,
    OpenSqlite,
    ChangeSqlite,
    FillForksOfOneValue,
    FillForksOfManyKeys,
    ReadForks,
    FillList,
    ReadList,
    FillAttachments,
    ReadAttachments,
    FillForPurge,
    Purge,
}

/// What a step works on, and where its figures go.
#[derive(Args)]
pub struct Job {
    /// The store's directory
    pub dir: PathBuf,
    /// How many sessions, forks or events the store has
    pub size: usize,
    pub round: usize,
    pub table: String,
    pub column: String,
}

impl Job {
    pub fn sample(&self, name: &str, value: f64) {
        let Self { table, column, .. } = self;
        println!(
            "{}",
            serde_json::json!({"table": table, "name": name, "column": column, "value": value})
        );
    }

    /// Lets `write` fill a new store without syncs, compacts and closes that, and reports its size.
    pub fn fill(&self, write: impl FnOnce(&Store) -> Result<()>) -> Result<DiskUse> {
        let options = Options::new().durability(Durability::Buffered);
        // With the defaults, ten million sessions would take hundreds of compactions.
        #[cfg(feature = "memory-budget")]
        let options = match self.size {
            ..=1_000_000 => options,
            _ => options.memory_bytes(6 << 30).compact_after_bytes(1 << 30),
        };
        let store = options.open(&self.dir)?;
        write(&store)?;
        store.compact().wait()?;
        store.close().wait()?;
        let disk = DiskUse::of(&self.dir)?;
        self.sample("disk, MB", disk.megabytes);
        self.sample("disk without the log's files, MB", disk.megabytes_without_log);
        Ok(disk)
    }

    /// Reports how long `work` takes, and how much it writes.
    pub fn sample_cost(&self, name: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (before, start) = (Written::so_far()?, Instant::now());
        work()?;
        let (millis, after) = (millis_since(start), Written::so_far()?);
        self.sample(&format!("{name}, ms"), millis);
        self.sample(&format!("{name}, MB written"), after.megabytes - before.megabytes);
        let dirtied = after.dirtied_megabytes - before.dirtied_megabytes;
        self.sample(&format!("{name}, MB of pages changed"), dirtied);
        Ok(())
    }
}

/// One column of a table: a program, and the store that its steps work on.
pub struct Column {
    pub name: &'static str,
    pub program: PathBuf,
    pub folder: TempDir,
    pub table: String,
    pub size: usize,
}

impl Column {
    /// A column whose steps this program takes.
    pub fn new(bench: &Bench, name: &'static str, table: &str, size: usize) -> Result<Self> {
        let program = std::env::current_exe()?;
        Ok(Self { name, program, folder: bench.scratch()?, table: table.into(), size })
    }

    /// The column of 0.1.0, if its program was given.
    pub fn old(bench: &Bench, table: &str, size: usize) -> Result<Option<Self>> {
        let Some(program) = bench.old.clone() else { return Ok(None) };
        Ok(Some(Self { program, ..Self::new(bench, "0.1.0", table, size)? }))
    }

    /// The columns of this release and of 0.1.0.
    pub fn releases(bench: &Bench, table: &str, size: usize) -> Result<Vec<Self>> {
        let mut columns = vec![Self::new(bench, "sessiondb", table, size)?];
        columns.extend(Self::old(bench, table, size)?);
        Ok(columns)
    }

    /// Takes a step in a new process, with all of the store's files in the page cache.
    pub fn run(&self, step: Step, round: usize) -> Result<()> {
        rustix::fs::sync();
        warm(self.folder.path())?;
        let status = Command::new(&self.program)
            .args(["step", step.to_possible_value().context("no name")?.get_name()])
            .arg(self.folder.path())
            .args([&self.size.to_string(), &round.to_string(), &self.table, self.name])
            .status()
            .with_context(|| format!("cannot run {:?}", self.program))?;
        ensure!(status.success(), "the step {step:?} of {} ended with {status}", self.name);
        Ok(())
    }
}

/// Each release fills a store, and then they take turns at `measure`.
pub fn compare(bench: &Bench, table: &str, size: usize, fill: Step, measure: Step) -> Result<()> {
    let columns = Column::releases(bench, table, size)?;
    columns.iter().try_for_each(|column| column.run(fill, 0))?;
    for round in 0..bench.rounds {
        columns.iter().try_for_each(|column| column.run(measure, round))?;
    }
    Ok(())
}

/// As a table's title has it: 1,000,000.
pub fn with_commas(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

fn warm(dir: &Path) -> Result<()> {
    for file in fs::read_dir(dir)? {
        io::copy(&mut fs::File::open(file?.path())?, &mut io::sink())?;
    }
    Ok(())
}
