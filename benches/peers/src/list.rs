//! A list in state that gains a note at each event, so that each event's delta has the whole list.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use sessiondb::{Event, Json, SessionKey, Store};
use sessiondb_workload::prose;

use crate::{
    Bench,
    steps::{Job, Step, compare, with_commas},
    usage::{memory_megabytes, millis_since},
};

/// With this much text in each, 1,000 notes make a list of 208 KiB.
const NOTE_BYTES: usize = 207;

/// Twice the events show whether the cost is linear.
pub fn run(bench: &Bench, event_count: usize) -> Result<()> {
    [event_count, 2 * event_count].into_iter().try_for_each(|count| {
        let table = format!("A list that grows over {} events", with_commas(count));
        compare(bench, &table, count, Step::FillList, Step::ReadList)
    })
}

fn key() -> SessionKey {
    SessionKey::new("bench", "user", "notes")
}

fn notes(count: usize) -> Vec<String> {
    let rng = &mut fastrand::Rng::with_seed(1);
    (0..count).map(|_| prose(rng, NOTE_BYTES)).collect()
}

pub fn fill(job: &Job) -> Result<()> {
    let notes = notes(job.size);
    let list_bytes = Json::new(&notes)?.as_str().len() as f64;
    job.sample("the final list, KiB", list_bytes / 1024.0);
    let disk = job.fill(|store| {
        for count in 1..=job.size {
            let event = Event::user("Note this.").with_state("notes", Json::new(&notes[..count])?);
            store.append(&key(), event).create_if_missing().wait()?;
        }
        Ok(())
    })?;
    job.sample("disk, times the list", disk.megabytes * 1e6 / list_bytes);
    let without_log = disk.megabytes_without_log * 1e6 / list_bytes;
    job.sample("disk without the log's files, times the list", without_log);
    Ok(())
}

pub fn read(job: &Job) -> Result<()> {
    let store = Store::open(&job.dir)?;
    let (heap_before, start) = (memory_megabytes()?, Instant::now());
    let session = store.get(&key()).wait()?.context("the session is missing")?;
    job.sample("get of all events, ms", millis_since(start));
    job.sample("heap that the get holds, MB", memory_megabytes()? - heap_before);

    let notes = notes(job.size);
    ensure!(session.events.len() == notes.len(), "the session came back short");
    for (count, event) in (1..).zip(&session.events) {
        let (delta, expected) = (event.state_delta(), Json::new(&notes[..count])?);
        ensure!(delta.get("notes") == Some(&expected), "event {count} has the wrong list");
    }
    job.sample("heap held after reading each delta, MB", memory_megabytes()? - heap_before);
    Ok(())
}
