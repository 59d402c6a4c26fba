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
use sessiondb_net::Connect;
use sessiondb_workload::{Load, Summary, bare_sync};
use tempfile::TempDir;

use crate::output::{Output, count, number, parse_duration, progress, table};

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
        let is_remote = sessiondb_net::is_url(&self.dir);
        ensure!(
            !(is_remote && self.buffered),
            "a server syncs every write, so --buffered needs a directory"
        );
        ensure!(is_remote || !self.no_batching, "--no-batching needs a server's URL");
        let (folder, stop) = scratch(
            &if is_remote { std::env::temp_dir() } else { self.dir.clone() },
            "sessiondb-bench-",
        )?;
        let app = format!("sessiondb-bench-{:016x}", fastrand::u64(..));
        let load = Load {
            app,
            event_bytes,
            read_percent: self.reads,
            stop,
            ..Load::appends(writers, self.blocking, self.time)
        };
        let spinner = progress("Timing", None);
        let durability = if self.buffered { Durability::Buffered } else { Durability::Synced };
        let (store, bare) = if is_remote {
            (Connect::new().batching(!self.no_batching).open(&self.dir)?, Summary::default())
        } else {
            let bare =
                bare_sync(folder.path(), event_bytes, self.time.min(Duration::from_secs(1)))?;
            (Options::new().durability(durability).open(folder.path())?, bare)
        };
        let before = store.stats().wait()?;
        let measured = load.run(&store);
        let after = store.stats().wait();
        if is_remote {
            store
                .users(&load.app)
                .wait()?
                .iter()
                .try_for_each(|user| store.erase_user(&load.app, user).wait().map(drop))?;
        }
        drop((store, spinner));
        let (measured, after) = (measured?, after?);
        let compactions = after.compactions.saturating_sub(before.compactions);
        let group_size = after.records.saturating_sub(before.records) as f64
            / after.groups.saturating_sub(before.groups).max(1) as f64;
        ensure!(!load.stop.load(Relaxed), "interrupted");
        ensure!(measured.appends.count > 0, "--time is too short to time any append");

        let json = json!({
            "writers": writers, "event_bytes": event_bytes, "read_percent": self.reads, "synced": !self.buffered,
            "appends": measured.appends, "reads": measured.reads, "bare_sync": (!is_remote).then_some(bare), "compactions": compactions,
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
            let durability = if self.buffered { "buffered" } else { "each synced before it is acknowledged" };
            let ratio = measured.appends.per_second / bare.per_second;
            let ratio = if is_remote { String::new() } else { format!("at {ratio:.1} times the disk's bare sync rate, ") };
            format!(
                "{}, events of about {} bytes, {durability}.\n\n{}\n\nAppends ran {ratio}{group_size:.1} to a group, with {}.",
                count(writers as u64, "writer"),
                number(event_bytes as u64),
                table(["", "PER SECOND", "P50", "P99", "P99.9"], rows.into_iter().filter_map(row)),
                count(compactions, "compaction"),
            )
        })
    }
}
