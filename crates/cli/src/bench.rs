//! Times a realistic workload on the user's own disk.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use serde_json::json;
use sessiondb::{Durability, Store};
use sessiondb_net::Connect;
use sessiondb_workload::{Load, Summary, bare_sync};

use crate::{
    duration::parse_duration,
    format::{count, number, table},
    output::{Output, spinner},
    scratch::Scratch,
    target::MemoryArg,
};

/// The most that the events of all the writers may take at once.
const MOST_EVENT_BYTES: usize = 1 << 30;
const LONGEST_BARE_SYNC_TIME: Duration = Duration::from_secs(1);

/// Time agents at work on your disk, beside that disk's bare sync rate
///
/// Each writer holds conversations of 200 events, appends one event at a time, and waits until it
/// is durable. It works in a scratch folder, and leaves nothing behind.
#[derive(Args)]
pub struct Bench {
    /// Where to put the scratch folder, or a server's URL, on which it uses a scratch app
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// How many write at once
    #[arg(long, short, default_value_t = 64, value_parser = value_parser!(u16).range(1..=4096))]
    writers: u16,

    /// The average size of an event
    #[arg(long, value_name = "BYTES", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=16 << 20))]
    event_size: u32,

    /// The mix: the share of operations that read a whole session
    #[arg(long, value_name = "PERCENT", default_value_t = 2, value_parser = value_parser!(u8).range(..=100))]
    reads: u8,

    /// How long to run, such as 30s or 5m
    #[arg(long, short, default_value = "3s", value_parser = parse_duration)]
    time: Duration,

    /// Make each writer a thread that blocks, and not an async task
    #[arg(long)]
    blocking: bool,

    /// Acknowledge writes before they are synced
    #[arg(long)]
    buffered: bool,

    /// With a URL, send each append in a request of its own
    #[arg(long)]
    no_batching: bool,

    #[command(flatten)]
    memory: MemoryArg,
}

/// What a run measured.
struct Results {
    appends: Summary,
    reads: Summary,
    /// A plain write and sync on the same disk, with no store. `None` for a server.
    bare_sync: Option<Summary>,
    compactions: u64,
    /// How many records shared a sync, on average.
    group_size: f64,
}

impl Bench {
    pub fn run(self, output: Output) -> Result<()> {
        self.check_arguments()?;
        let dir = if self.is_remote() { std::env::temp_dir() } else { self.dir.clone() };
        let scratch = Scratch::new(&dir, "sessiondb-bench-")?;
        let results = self.measure(&scratch)?;
        scratch.check_not_interrupted()?;
        ensure!(results.appends.count > 0, "--time is too short to time any append");
        let json = json!({
            "writers": self.writers,
            "event_bytes": self.event_size,
            "read_percent": self.reads,
            "synced": !self.buffered,
            "appends": results.appends,
            "reads": results.reads,
            "bare_sync": results.bare_sync,
            "compactions": results.compactions,
        });
        output.print(&json, || self.describe(&results))
    }

    fn is_remote(&self) -> bool {
        sessiondb_net::is_url(&self.dir)
    }

    fn check_arguments(&self) -> Result<()> {
        ensure!(
            usize::from(self.writers) * self.event_size as usize <= MOST_EVENT_BYTES,
            "--writers times --event-size must be at most 1 GiB"
        );
        ensure!(!self.time.is_zero(), "--time must be longer than zero");
        if self.is_remote() {
            ensure!(!self.buffered, "a server syncs every write, so --buffered needs a directory");
        } else {
            ensure!(!self.no_batching, "--no-batching needs a server's URL");
        }
        Ok(())
    }

    fn measure(&self, scratch: &Scratch) -> Result<Results> {
        let load = Load {
            app: format!("sessiondb-bench-{:016x}", fastrand::u64(..)),
            event_bytes: self.event_size as usize,
            read_percent: self.reads,
            stop: scratch.is_interrupted.clone(),
            ..Load::appends(self.writers.into(), self.blocking, self.time)
        };
        let _spinner = spinner("Timing");
        let bare_sync = if self.is_remote() {
            None
        } else {
            Some(bare_sync(
                scratch.path(),
                load.event_bytes,
                self.time.min(LONGEST_BARE_SYNC_TIME),
            )?)
        };
        let store = self.open_store(scratch)?;
        let before = store.stats().wait()?;
        let measured = load.run(&store);
        let after = store.stats().wait();
        // The scratch app is removed from a server even if the run failed.
        if self.is_remote() {
            for user in store.users(&load.app).wait()? {
                store.erase_user(&load.app, &user).wait()?;
            }
        }
        let measured = measured?;
        let after = after?;
        let records = after.records.saturating_sub(before.records);
        let groups = after.groups.saturating_sub(before.groups).max(1);
        Ok(Results {
            appends: measured.appends,
            reads: measured.reads,
            bare_sync,
            compactions: after.compactions.saturating_sub(before.compactions),
            group_size: records as f64 / groups as f64,
        })
    }

    fn open_store(&self, scratch: &Scratch) -> sessiondb::Result<Store> {
        if self.is_remote() {
            return Connect::new().batching(!self.no_batching).open(&self.dir);
        }
        let durability = if self.buffered { Durability::Buffered } else { Durability::Synced };
        self.memory.options().durability(durability).open(scratch.path())
    }

    fn describe(&self, results: &Results) -> String {
        let writers = count(self.writers.into(), "writer");
        let event_bytes = number(self.event_size.into());
        let durability =
            if self.buffered { "buffered" } else { "each synced before it is acknowledged" };
        let rows = [
            summary_row("append", results.appends),
            summary_row("read a session", results.reads),
            results.bare_sync.and_then(|bare| summary_row("bare write and sync", bare)),
        ];
        let table = table(["", "PER SECOND", "P50", "P99", "P99.9"], rows.into_iter().flatten());
        let comparison = results.bare_sync.map_or_else(String::new, |bare| {
            let ratio = results.appends.per_second / bare.per_second;
            format!("at {ratio:.1} times the disk's bare sync rate, ")
        });
        let group_size = results.group_size;
        let compactions = count(results.compactions, "compaction");
        format!(
            "{writers}, events of about {event_bytes} bytes, {durability}.\n\n{table}\n\n\
             Appends ran {comparison}{group_size:.1} to a group, with {compactions}."
        )
    }
}

/// `None` if nothing of this kind was timed.
fn summary_row(name: &str, summary: Summary) -> Option<[String; 5]> {
    let [p50, p99, p999] = [summary.p50_micros, summary.p99_micros, summary.p999_micros]
        .map(|micros| number(micros.round() as u64) + " µs");
    (summary.count > 0).then(|| [name.into(), number(summary.per_second as u64), p50, p99, p999])
}
