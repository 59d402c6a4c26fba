//! Kills real writer processes, and checks what they leave.

use std::{
    collections::VecDeque,
    ffi::OsString,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use sessiondb::{Event, Options, SessionKey, Store};

use crate::{
    bench::scratch,
    crashtest::Budget,
    output::{Output, count, progress},
};

const WRITERS: usize = 4;
/// Events are appended in batches of this many, which must survive whole or not at all.
const BATCH_EVENTS: usize = 2;
/// Sessions of this many rounds are kept, and checked again after each later kill.
const KEPT_ROUNDS: usize = 8;

fn key(round: u64, writer: usize) -> SessionKey {
    SessionKey::new("crashtest", &writer.to_string(), &round.to_string())
}

fn event(index: usize) -> Event {
    let text = sessiondb_workload::prose(
        &mut fastrand::Rng::with_seed(index as u64),
        100 + index * 37 % 2000,
    );
    let timestamp = sessiondb::Timestamp::from_nanos(index as i128);
    Event::user(&text)
        .with_id(&index.to_string())
        .with_timestamp(timestamp)
        .with_state("count", index + 1)
}

/// The process that gets killed. It prints each writer's count of events once they are acknowledged.
#[derive(Args)]
pub struct Writer {
    dir: PathBuf,
    round: u64,
}

impl Writer {
    pub fn run(self) -> Result<()> {
        // Compaction is due so often that many kills land in it.
        let store = &Options::new().compact_after_bytes(256 << 10).open(&self.dir)?;
        let write = |writer: usize| -> Result<()> {
            let is_old = |id: &str| {
                id.parse().is_ok_and(|round: u64| round + (KEPT_ROUNDS as u64) < self.round)
            };
            for session in store.list("crashtest").user(&writer.to_string()).wait()?.sessions {
                is_old(session.key.id()).then(|| store.delete(&session.key).wait()).transpose()?;
            }
            for first in (0..).step_by(BATCH_EVENTS) {
                let events = (first..first + BATCH_EVENTS).map(event);
                store.append_all(&key(self.round, writer), events).create_if_missing().wait()?;
                // This fails, and ends the writer, if the process that reads it has gone.
                io::stdout()
                    .write_all(format!("{writer} {}\n", first + BATCH_EVENTS).as_bytes())?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                (0..WRITERS).map(|writer| scope.spawn(move || write(writer))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("no writer panics"))
        })
    }
}

pub fn run(
    dir: &Path,
    seed: u64,
    budget: &Budget,
    program: &[OsString],
    output: &Output,
) -> Result<()> {
    let (folder, stop) = scratch(dir, "sessiondb-crashtest-")?;
    drop(Store::open(folder.path())?);
    let (mut rng, spinner) = (fastrand::Rng::with_seed(seed), progress("Killing writers", None));
    let (mut kills, mut acknowledged, mut rounds) = (0, 0, VecDeque::new());
    while !budget.is_spent(kills) {
        let counts = write_and_kill(program, folder.path(), kills, &mut rng);
        ensure!(!stop.load(Relaxed), "interrupted");
        let counts = counts?;
        acknowledged += counts.iter().sum::<usize>() as u64;
        rounds.push_back((kills, counts));
        rounds.drain(..rounds.len().saturating_sub(KEPT_ROUNDS));
        kills += 1;
        if let Err(failure) = check(folder.path(), &rounds) {
            let replay =
                format!("sessiondb crashtest --dir {dir:?} --seed {seed} --crashes {kills}");
            return Err(failure.context(format!(
                "kill {kills} left the store in {:?}; to try again: {replay}",
                folder.keep()
            )));
        }
    }
    drop(spinner);
    output.print(
        &json!({"kills": kills, "acknowledged_events": acknowledged, "seed": seed}),
        || {
            format!(
                "Killed {}, which had {}.\nNothing acknowledged was lost.",
                count(kills, "writer"),
                count(acknowledged, "acknowledged event")
            )
        },
    )
}

/// Returns how many events each writer had been acknowledged.
fn write_and_kill(
    program: &[OsString],
    dir: &Path,
    round: u64,
    rng: &mut fastrand::Rng,
) -> Result<[usize; WRITERS]> {
    let mut command = Command::new(&program[0]);
    command.args(&program[1..]).arg("crashtest-writer").arg(dir).arg(round.to_string());
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start a writer")?;
    let mut lines =
        io::BufRead::lines(io::BufReader::new(child.stdout.take().context("no output")?));
    // Most kills come while it writes, and some while it still recovers.
    let first = (rng.u8(..5) > 0).then(|| lines.next()).flatten();
    std::thread::sleep(Duration::from_micros(
        rng.u64(..if first.is_some() { 80_000 } else { 10_000 }),
    ));
    let early_end = child.try_wait()?;
    child.kill()?;
    child.wait()?;
    ensure!(early_end.is_none(), "a writer failed before it was killed");
    let mut counts = [0; WRITERS];
    for line in first.into_iter().chain(lines) {
        let line = line?;
        let (writer, count) = line.split_once(' ').context("a writer printed something else")?;
        counts[writer.parse::<usize>()?] = count.parse()?;
    }
    Ok(counts)
}

/// It only reads, so that the next writer is the one that has to recover.
fn check(dir: &Path, rounds: &VecDeque<(u64, [usize; WRITERS])>) -> Result<()> {
    let store = Options::new().read_only().open(dir)?;
    for (round, counts) in rounds {
        for (writer, &acknowledged) in counts.iter().enumerate() {
            let key = key(*round, writer);
            let (events, state) =
                store.get(&key).wait()?.map(|s| (s.events, s.state)).unwrap_or_default();
            let found = events.len();
            ensure!(
                [acknowledged, acknowledged + BATCH_EVENTS].contains(&found),
                "{key} has {found} events, and {acknowledged} were acknowledged"
            );
            let is_right = |(index, found): (usize, &Event)| found.id() == index.to_string();
            let is_newest = rounds.back().is_some_and(|(newest, _)| newest == round);
            ensure!(events.iter().enumerate().all(is_right), "{key} has its events out of order");
            ensure!(
                !is_newest || events.into_iter().eq((0..found).map(event)),
                "{key} has other events than were written"
            );
            ensure!(
                state.get("count") == (found > 0).then(|| found.into()).as_ref(),
                "{key} has other state than its events build"
            );
        }
    }
    let problems = store.verify().wait()?.problems;
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}
