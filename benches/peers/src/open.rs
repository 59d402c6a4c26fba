//! Opening a store of 50,000 sessions. Each open runs in a process of its own, with a warm page cache.

use std::{path::Path, process::Command, time::Instant};

use anyhow::{Context, Result, ensure};
use sessiondb::{Durability, Options, Store};
use sessiondb_workload::conversation;

use crate::{
    Bench,
    append::as_json,
    peers::{self, Peer},
    read::key,
    sample,
    usage::{memory_megabytes, millis_since},
};

const SESSIONS: usize = 50_000;
/// Sessions take turns among this many different conversations.
const SCRIPTS: usize = 500;

/// Prints the milliseconds that opening takes, and the process's anonymous memory after it in MB.
pub fn once(engine: &str, path: &Path) -> Result<()> {
    let start = Instant::now();
    let _opened: Box<dyn std::any::Any> = match engine {
        "raft-engine" => Box::new(peers::open_raft(path)?),
        _ => Box::new(Options::new().compact_after_bytes(u64::MAX).open(path)?),
    };
    println!("{} {}", millis_since(start), memory_megabytes()?);
    std::process::exit(0)
}

fn measure(bench: &Bench, engine: &str, label: &str, path: &Path) -> Result<()> {
    rustix::fs::sync();
    for _ in 0..bench.rounds {
        let output = Command::new(std::env::current_exe()?)
            .args(["open-once", engine])
            .arg(path)
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8(output.stdout)?;
        let (milliseconds, megabytes) = text.trim().split_once(' ').context("no figures")?;
        sample("Opening 50,000 sessions: ms", &format!("{engine}, {label}"), milliseconds.parse()?);
        sample(
            "Opening 50,000 sessions: heap, MB",
            &format!("{engine}, {label}"),
            megabytes.parse()?,
        );
    }
    Ok(())
}

/// Appends the events at `indexes` to every session in turn, which scatters each session the most.
fn fill(
    store: &Store,
    scripts: &[Vec<sessiondb::Event>],
    indexes: std::ops::Range<usize>,
) -> Result<()> {
    let keys: Vec<_> = (0..SESSIONS).map(key).collect();
    for index in indexes {
        for (key, script) in keys.iter().zip(scripts.iter().cycle()) {
            store.append(key, script[index].clone()).create_if_missing().wait()?;
        }
    }
    Ok(())
}

pub fn run(bench: &Bench) -> Result<()> {
    let scripts: Vec<_> = (0..SCRIPTS).map(|seed| conversation(seed as u64, 200, 1000)).collect();
    let buffered = Options::new().durability(Durability::Buffered);

    let folder = bench.scratch()?;
    fill(&buffered.clone().compact_after_bytes(u64::MAX).open(folder.path())?, &scripts, 0..100)?;
    measure(bench, "sessiondb", "5 million events, replaying the whole log", folder.path())?;
    drop(folder);

    let (folder, mut filled) = (bench.scratch()?, 0);
    for events in [20, 100, 200] {
        // A writer at full speed outruns compaction, so it goes a log's worth at a time.
        let store = buffered.clone().open(folder.path())?;
        for index in filled..events {
            fill(&store, &scripts, index..index + 1)?;
            while store.stats().wait()?.replay_bytes >= 128 << 20 {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
        store.compact().wait()?;
        drop(store);
        filled = events;
        measure(bench, "sessiondb", &format!("{} million events", events / 20), folder.path())?;
    }
    // Just short of the size that makes a compaction due.
    let extra: Vec<_> =
        (0..SCRIPTS).map(|seed| conversation((SCRIPTS + seed) as u64, 2, 1400)).collect();
    fill(&buffered.clone().compact_after_bytes(u64::MAX).open(folder.path())?, &extra, 0..2)?;
    measure(bench, "sessiondb", "10 million events and 100,000 more in the log", folder.path())?;
    drop(folder);

    let folder = bench.scratch()?;
    let (raft, json) = (
        peers::open_raft(folder.path())?,
        Vec::from_iter(scripts.iter().map(|script| as_json(script))),
    );
    for index in 0..200 {
        let events: Vec<_> = (0..SESSIONS as u64)
            .zip(json.iter().cycle())
            .map(|(session, json)| (session, &*json[index]))
            .collect();
        // Large batches are the cheapest for it to recover.
        events.chunks(500).try_for_each(|batch| raft.append(index as u32, batch))?;
    }
    drop(raft);
    measure(bench, "raft-engine", "10 million events", folder.path())
}
