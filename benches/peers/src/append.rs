//! Synced appends of one event at a time.

use std::time::Duration;

use anyhow::Result;
use sessiondb::{Options, adk};
use sessiondb_workload::{Load, Summary, bare_sync, on_threads};

use crate::{Bench, bare_group, peers, sample};

const BURST: Duration = Duration::from_millis(700);
const SUSTAINED_EVENTS: f64 = 2e6;

pub fn as_json(events: &[sessiondb::Event]) -> Vec<Vec<u8>> {
    events.iter().map(|event| adk::event_json(event, adk::Case::Snake).into_bytes()).collect()
}

fn ours(bench: &Bench, load: &Load, options: Options) -> Result<(Summary, u64)> {
    let folder = bench.scratch()?;
    let store = options.open(folder.path())?;
    Ok((load.run(&store)?.appends, store.stats().wait()?.compactions))
}

/// The same events and sessions as `load`, from threads.
fn theirs(bench: &Bench, load: &Load, name: &str) -> Result<Summary> {
    let folder = bench.scratch()?;
    let peer = &*peers::open(name, folder.path())?;
    let writer = |writer: usize| {
        let script = as_json(&load.script(writer));
        move |count: usize| {
            let (session, index) =
                (count / script.len() * load.writers + writer, count % script.len());
            peer.append(index as u32, &[(session as u64, &script[index])])
        }
    };
    on_threads(load.duration, (0..load.writers).map(writer).collect())
}

pub fn burst(bench: &Bench) -> Result<()> {
    for _ in 0..bench.rounds * 2 - 1 {
        let (table, load) = ("1 writer: synced appends a second", Load::appends(1, true, BURST));
        sample(table, "sessiondb, blocking", ours(bench, &load, Options::new())?.0.per_second);
        sample(
            table,
            "bare write and sync",
            bare_sync(bench.scratch()?.path(), load.event_bytes, BURST)?.per_second,
        );
        let tasks = Load { is_blocking: false, ..load.clone() };
        sample(table, "sessiondb, async", ours(bench, &tasks, Options::new())?.0.per_second);
        let handed_over = bare_group::run(bench.scratch()?.path(), &tasks)?;
        sample(table, "bare write and sync, on another thread", handed_over);
        for name in peers::LOGS.into_iter().chain(peers::STORES) {
            sample(table, name, theirs(bench, &load, name)?.per_second);
        }

        let table = "64 writers, in a burst: synced appends a second";
        for (writers, is_blocking) in [("tasks", false), ("threads", true)] {
            let load = Load::appends(64, is_blocking, BURST);
            let own = ours(bench, &load, Options::new())?.0.per_second;
            sample(table, &format!("sessiondb, {writers}"), own);
            let bare = bare_group::run(bench.scratch()?.path(), &load)?;
            sample(table, &format!("bare group commit, {writers}"), bare);
        }
        for name in peers::LOGS.into_iter().chain(peers::STORES) {
            sample(table, name, theirs(bench, &Load::appends(64, true, BURST), name)?.per_second);
        }
    }
    Ok(())
}

/// Runs for as long as 2 GB take, by a first guess at the rate and then longer if that fell short.
fn over_two_gigabytes(mut run: impl FnMut(Duration) -> Result<Summary>) -> Result<Summary> {
    let mut summary = run(BURST)?;
    while (summary.count as f64) < SUSTAINED_EVENTS {
        summary = run(Duration::from_secs_f64(1.15 * SUSTAINED_EVENTS / summary.per_second))?;
    }
    Ok(summary)
}

pub fn sustained(bench: &Bench) -> Result<()> {
    let add = |name: &str, summary: Summary| {
        sample("64 writers, over 2 GB: synced appends a second", name, summary.per_second);
        sample("64 writers, over 2 GB: p99 latency, µs", name, summary.p99_micros);
    };
    // One round takes minutes.
    for _ in 0..bench.rounds.div_ceil(3) {
        for (name, is_blocking, compacts) in [
            ("sessiondb, tasks", false, true),
            ("sessiondb, tasks, compaction off", false, false),
            ("sessiondb, threads", true, true),
        ] {
            let options = if compacts {
                Options::new()
            } else {
                Options::new().compact_after_bytes(u64::MAX)
            };
            let run = |duration| {
                let (summary, compactions) =
                    ours(bench, &Load::appends(64, is_blocking, duration), options.clone())?;
                eprintln!("{compactions} compactions finished in {} appends", summary.count);
                Ok(summary)
            };
            add(name, over_two_gigabytes(run)?);
        }
        // The stores are left out: at their burst rates, 2 GB would take each of them many minutes.
        for name in peers::LOGS {
            add(
                name,
                over_two_gigabytes(|duration| {
                    theirs(bench, &Load::appends(64, true, duration), name)
                })?,
            );
        }
    }
    Ok(())
}
