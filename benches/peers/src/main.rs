//! Times sessiondb beside other embedded engines, in one run and at equal durability.
//!
//! It prints one line of JSON for each sample. `benches/report.py` turns those into tables.

mod append;
mod attachment;
mod bare_group;
mod forks;
mod growth;
mod idle;
mod list;
mod open;
mod peers;
mod purge;
mod read;
mod steps;
mod usage;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use steps::{Job, Step};

#[derive(Parser)]
struct Cli {
    /// Where the scratch folders go
    #[arg(long, default_value = ".")]
    dir: PathBuf,

    /// How many rounds there are, in which the engines take turns
    #[arg(long, default_value_t = 3)]
    rounds: usize,

    /// The program that benches/build-0.1.0 prints. It adds a column for 0.1.0 to the tables of
    /// idle, forks, list, attachment and purge
    #[arg(long)]
    old: Option<PathBuf>,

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
    /// Many idle sessions: opening, first touches, a compaction, and with --old the migration
    Idle {
        #[arg(long, default_value_t = 1_000_000)]
        sessions: usize,
        /// Leaves out the comparison with SQLite
        #[arg(long)]
        no_sqlite: bool,
    },
    /// Forks of a session with 2 MiB of state: disk and memory
    Forks {
        #[arg(long, default_value_t = 500)]
        forks: usize,
    },
    /// A list in state that grows over this many events, and over twice as many: disk and memory
    List {
        #[arg(long, default_value_t = 1000)]
        events: usize,
    },
    /// One 5 MB attachment in many sessions of a user: disk
    Attachment {
        #[arg(long, default_value_t = 100)]
        sessions: usize,
    },
    /// Purging 0.1% of a store, which by default has about 510 MB: time and bytes written
    Purge {
        #[arg(long, default_value_t = 25_000)]
        sessions: usize,
    },
    #[command(hide = true)]
    Step {
        step: Step,
        #[command(flatten)]
        job: Job,
    },
    #[command(hide = true)]
    OpenOnce { engine: String, path: PathBuf },
}

pub struct Bench {
    dir: PathBuf,
    rounds: usize,
    old: Option<PathBuf>,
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
    let Cli { dir, rounds, old, command } = Cli::parse();
    let bench = Bench { dir, rounds, old };
    match command {
        Command::Burst => append::burst(&bench),
        Command::Sustained => append::sustained(&bench),
        Command::Read => read::run(&bench),
        Command::Open => open::run(&bench),
        Command::Growth => growth::run(&bench),
        Command::Idle { sessions, no_sqlite } => idle::run(&bench, sessions, !no_sqlite),
        Command::Forks { forks } => forks::run(&bench, forks),
        Command::List { events } => list::run(&bench, events),
        Command::Attachment { sessions } => attachment::run(&bench, sessions),
        Command::Purge { sessions } => purge::run(&bench, sessions),
        Command::Step { step, job } => take_step(step, &job),
        Command::OpenOnce { engine, path } => open::once(&engine, &path),
    }
}

fn take_step(step: Step, job: &Job) -> Result<()> {
    match step {
        Step::FillIdle => idle::fill(job),
        Step::OpenIdle => idle::open(job),
        Step::ChangeIdle => idle::change(job),
        Step::MigrateIdle => idle::migrate(job),
        Step::FillSqlite => idle::sqlite::fill(job),
        Step::OpenSqlite => idle::sqlite::open(job),
        Step::ChangeSqlite => idle::sqlite::change(job),
        Step::FillForksOfOneValue => forks::fill(job, 1),
        Step::FillForksOfManyKeys => forks::fill(job, forks::MANY_KEYS),
        Step::ReadForks => forks::read(job),
        Step::FillList => list::fill(job),
        Step::ReadList => list::read(job),
        Step::FillAttachments => attachment::fill(job),
        Step::ReadAttachments => attachment::read(job),
        Step::FillForPurge => purge::fill(job),
        Step::Purge => purge::delete_and_purge(job),
    }
}
