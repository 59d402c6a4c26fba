//! Kills real writer processes, and checks what they leave.

use std::{
    collections::VecDeque,
    ffi::OsString,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use sessiondb::{Json, Options, SessionKey, Store};

use super::{
    budget::Budget,
    writer::{EVENTS_PER_APPEND, KEPT_ROUNDS, THREADS, event_at, session_key},
};
use crate::{
    format::count,
    output::{Output, spinner},
    scratch::Scratch,
};

/// One kill in this many does not wait for the first append, so that it may come during recovery.
const EARLY_KILL_ODDS: u8 = 5;
/// The longest waits before a kill: from the writer's start, or from its first append.
const EARLY_KILL_MICROS: u64 = 10_000;
const LATE_KILL_MICROS: u64 = 80_000;

/// The life of one writer process.
struct Round {
    number: u64,
    /// For each of its threads, how many events the store had acknowledged before the kill.
    acknowledged: [usize; THREADS],
}

/// `program` is the command that starts `sessiondb`, with its first arguments.
pub fn run(
    dir: &Path,
    seed: u64,
    budget: &Budget,
    program: &[OsString],
    output: Output,
) -> Result<()> {
    let scratch = Scratch::new(dir, "sessiondb-crashtest-")?;
    // The check needs a store, even if the first writer is killed before it creates one.
    drop(Store::open(scratch.path())?);
    let mut rng = fastrand::Rng::with_seed(seed);
    let spinner = spinner("Killing writers");
    let mut kills = 0;
    let mut acknowledged = 0;
    let mut kept_rounds = VecDeque::new();
    while !budget.is_spent(kills) {
        let round = write_and_kill(program, scratch.path(), kills, &mut rng);
        // Ctrl-C reaches the writer too, and must not be reported as the writer's failure.
        scratch.check_not_interrupted()?;
        let round = round?;
        acknowledged += round.acknowledged.iter().sum::<usize>() as u64;
        if kept_rounds.len() == KEPT_ROUNDS {
            kept_rounds.pop_front();
        }
        kept_rounds.push_back(round);
        kills += 1;
        if let Err(failure) = check_store(scratch.path(), &kept_rounds) {
            let kept = scratch.folder.keep();
            let replay =
                format!("sessiondb crashtest --dir {dir:?} --seed {seed} --crashes {kills}");
            let context =
                format!("kill {kills} left the store in {kept:?}; to try again: {replay}");
            return Err(failure.context(context));
        }
    }
    drop(spinner);
    let json = json!({"kills": kills, "acknowledged_events": acknowledged, "seed": seed});
    output.print(&json, || {
        let writers = count(kills, "writer");
        let events = count(acknowledged, "acknowledged event");
        format!("Killed {writers}, which had {events}.\nNothing acknowledged was lost.")
    })
}

fn write_and_kill(
    program: &[OsString],
    dir: &Path,
    round_number: u64,
    rng: &mut fastrand::Rng,
) -> Result<Round> {
    let mut child = Command::new(&program[0])
        .args(&program[1..])
        .arg("crashtest-writer")
        .arg(dir)
        .arg(round_number.to_string())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start a writer")?;
    let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
    let is_early = rng.u8(..EARLY_KILL_ODDS) == 0;
    let first_line = if is_early { None } else { lines.next() };
    let longest_wait = if first_line.is_some() { LATE_KILL_MICROS } else { EARLY_KILL_MICROS };
    std::thread::sleep(Duration::from_micros(rng.u64(..longest_wait)));
    let has_exited = child.try_wait()?.is_some();
    child.kill()?;
    child.wait()?;
    ensure!(!has_exited, "a writer failed before it was killed");
    let mut acknowledged = [0; THREADS];
    for line in first_line.into_iter().chain(lines) {
        let line = line?;
        let (thread, count) = line.split_once(' ').context("a writer printed something else")?;
        acknowledged[thread.parse::<usize>()?] = count.parse()?;
    }
    Ok(Round { number: round_number, acknowledged })
}

/// How closely a session's events are compared with those that were written.
#[derive(Clone, Copy, PartialEq)]
enum Compare {
    Ids,
    Content,
}

/// It opens the store read-only, so that the next writer is the one that has to recover it.
fn check_store(dir: &Path, rounds: &VecDeque<Round>) -> Result<()> {
    let store = Options::new().read_only().open(dir)?;
    for (index, round) in rounds.iter().enumerate() {
        // The content of each older round was compared when that round was the newest.
        let compare = if index + 1 == rounds.len() { Compare::Content } else { Compare::Ids };
        for (thread, &acknowledged) in round.acknowledged.iter().enumerate() {
            check_session(&store, &session_key(round.number, thread), acknowledged, compare)?;
        }
    }
    let problems = store.verify().wait()?.problems;
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}

fn check_session(
    store: &Store,
    key: &SessionKey,
    acknowledged: usize,
    compare: Compare,
) -> Result<()> {
    let session = store.get(key).wait()?;
    let (events, state) =
        session.map(|session| (session.events, session.state)).unwrap_or_default();
    let found = events.len();
    // The append that was under way at the kill may have been stored too.
    ensure!(
        found == acknowledged || found == acknowledged + EVENTS_PER_APPEND,
        "{key} has {found} events, and {acknowledged} were acknowledged"
    );
    let is_in_order =
        events.iter().enumerate().all(|(index, event)| event.id() == index.to_string());
    ensure!(is_in_order, "{key} has its events out of order");
    if compare == Compare::Content {
        let written = (0..found).map(event_at);
        ensure!(events.into_iter().eq(written), "{key} has other events than were written");
    }
    let expected_count = (found > 0).then(|| Json::from(found));
    ensure!(
        state.get("count") == expected_count.as_ref(),
        "{key} has other state than its events build"
    );
    Ok(())
}
