//! A store of many idle sessions: opening it, touching a few of them, and compacting after that.

mod sessions;
pub mod sqlite;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use sessiondb::Store;
use tokio::task::JoinSet;

use crate::{
    Bench,
    steps::{Column, Job, Step, with_commas},
    usage::{memory_megabytes, millis_since},
};

const CREATES_AT_ONCE: usize = 1024;

pub fn run(bench: &Bench, count: usize, with_sqlite: bool) -> Result<()> {
    let fewest = sessions::GETS.max(bench.rounds * sessions::APPENDS);
    ensure!(count >= fewest, "this benchmark needs at least {fewest} sessions");
    let table = &format!("{} idle sessions", with_commas(count));
    let ours = Column::new(bench, "sessiondb", table, count)?;
    let old = Column::old(bench, table, count)?;
    let sqlite = with_sqlite.then(|| Column::new(bench, "SQLite", table, count)).transpose()?;

    let take_turns = |our_step: Step, sqlite_step: Step, rounds: usize| {
        (0..rounds).try_for_each(|round| {
            ours.run(our_step, round)?;
            old.iter().try_for_each(|old| old.run(our_step, round))?;
            sqlite.iter().try_for_each(|sqlite| sqlite.run(sqlite_step, round))
        })
    };
    take_turns(Step::FillIdle, Step::FillSqlite, 1)?;
    take_turns(Step::OpenIdle, Step::OpenSqlite, bench.rounds)?;
    take_turns(Step::ChangeIdle, Step::ChangeSqlite, bench.rounds)?;
    if let Some(old) = old {
        Column { folder: old.folder, ..ours }.run(Step::MigrateIdle, 0)?;
    }
    Ok(())
}

pub fn fill(job: &Job) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    job.fill(|store| {
        runtime.block_on(async {
            let mut creates = JoinSet::new();
            for index in 0..job.size {
                if creates.len() == CREATES_AT_ONCE
                    && let Some(joined) = creates.join_next().await
                {
                    let created = joined?;
                    created?;
                }
                let create = store.create(&sessions::key(job, index)).state(sessions::state(index));
                creates.spawn(create.into_future());
            }
            for created in creates.join_all().await {
                created?;
            }
            Ok(())
        })
    })?;
    Ok(())
}

pub fn open(job: &Job) -> Result<()> {
    let store = sessions::time_open(job, || Ok(Store::open(&job.dir)?))?;
    sessions::time_gets(
        job,
        |key| store.get(key).wait()?.context("a session is missing"),
        |session| Ok(session.state),
    )
}

pub fn change(job: &Job) -> Result<()> {
    let store = Store::open(&job.dir)?;
    sessions::time_appends(job, Clone::clone, |key, event| {
        store.append(key, event).wait()?;
        Ok(())
    })?;
    job.sample_cost("compaction after 1,000 sessions changed", || Ok(store.compact().wait()?))
}

/// Opens the store that 0.1.0 has written.
pub fn migrate(job: &Job) -> Result<()> {
    let start = Instant::now();
    let store = Store::open(&job.dir)?;
    job.sample("first open of 0.1.0's store, ms", millis_since(start));
    job.sample("heap after that open, MB", memory_megabytes()?);
    ensure!(store.stats().wait()?.sessions == job.size as u64, "sessions are missing");
    Ok(())
}
