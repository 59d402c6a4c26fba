//! Times a realistic workload on the user's own disk.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use serde_json::json;
use sessiondb::{Durability, Options};
use sessiondb_workload::{Load, Summary, bare_sync};
use tempfile::TempDir;

use crate::output::{Output, count, number, parse_duration, progress, table};

/// Time agents at work on your disk, beside that disk's bare sync rate
///
/// Each writer holds conversations of 200 events, appends one event at a time, and waits until it
/// is durable. It works in a scratch folder, and leaves nothing behind.
#[derive(Args)]
pub struct Bench {
    /// Where to put the scratch folder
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
}

/// A new folder in `dir`, and a flag that an interrupt sets so that the folder still gets removed.
pub fn scratch(dir: &Path, prefix: &str) -> Result<(TempDir, Arc<AtomicBool>)> {
    let stop = Arc::<AtomicBool>::default();
    for signal in
        [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM, signal_hook::consts::SIGHUP]
    {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let folder = tempfile::Builder::new().prefix(prefix).tempdir_in(dir);
    Ok((folder.with_context(|| format!("cannot make a scratch folder in {dir:?}"))?, stop))
}

impl Bench {
    pub fn run(self, output: &Output) -> Result<()> {
        let (writers, event_bytes) = (self.writers.into(), self.event_size as usize);
        ensure!(
            writers * event_bytes <= 1 << 30,
            "--writers times --event-size must be at most 1 GiB"
        );
        ensure!(!self.time.is_zero(), "--time must be longer than zero");
        let (folder, stop) = scratch(&self.dir, "sessiondb-bench-")?;
        let load = Load {
            event_bytes,
            read_percent: self.reads,
            stop,
            ..Load::appends(writers, self.blocking, self.time)
        };
        let spinner = progress("Timing", None);
        let bare = bare_sync(folder.path(), event_bytes, self.time.min(Duration::from_secs(1)))?;
        let durability = if self.buffered { Durability::Buffered } else { Durability::Synced };
        let store = Options::new().durability(durability).open(folder.path())?;
        let measured = load.run(&store)?;
        let stats = store.stats().wait()?;
        drop((store, spinner));
        ensure!(!load.stop.load(Relaxed), "interrupted");

        let json = json!({
            "writers": writers, "event_bytes": event_bytes, "read_percent": self.reads, "synced": !self.buffered,
            "appends": measured.appends, "reads": measured.reads, "bare_sync": bare, "compactions": stats.compactions,
        });
        let row = |(name, summary): (&str, Summary)| {
            let [p50, p99, p999] = [summary.p50_micros, summary.p99_micros, summary.p999_micros]
                .map(|micros| number(micros.round() as u64) + " µs");
            (summary.count > 0)
                .then(|| [name.into(), number(summary.per_second as u64), p50, p99, p999])
        };
        let rows = [
            ("append", measured.appends),
            ("read a session", measured.reads),
            ("bare write and sync", bare),
        ];
        output.print(&json, || {
            format!(
                "{}, events of about {} bytes, {}.\n\n{}\n\nAppends ran at {:.1} times the disk's bare sync rate, {:.1} to a group, with {}.",
                count(writers as u64, "writer"),
                number(event_bytes as u64),
                if self.buffered { "buffered" } else { "each synced before it is acknowledged" },
                table(["", "PER SECOND", "P50", "P99", "P99.9"], rows.into_iter().filter_map(row)),
                measured.appends.per_second / bare.per_second,
                stats.records as f64 / stats.groups.max(1) as f64,
                count(stats.compactions, "compaction"),
            )
        })
    }
}
