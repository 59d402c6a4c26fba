//! Reading whole sessions of 200 events.

use std::{fs, path::Path, time::Instant};

use anyhow::{Result, ensure};
use sessiondb::{Durability, Event, Options, SessionKey, Store};
use sessiondb_workload::conversation;

use crate::{Bench, append::as_json, peers, sample};

const EVENTS: usize = 200;
/// Sessions are written this many at a time, an event of each in turn, as live traffic is.
const AT_ONCE: usize = 64;
const SESSIONS: usize = 32 * AT_ONCE;
const COLD_READS: usize = 100;

pub fn key(session: usize) -> SessionKey {
    SessionKey::new("bench", &format!("user-{}", session / 4), &format!("{session:036}"))
}

fn scripts(first: usize) -> Vec<Vec<Event>> {
    (first..first + AT_ONCE).map(|session| conversation(session as u64, EVENTS, 1000)).collect()
}

/// Microseconds for each of these sessions.
fn time(sessions: &[usize], mut read: impl FnMut(usize) -> Result<usize>) -> Result<f64> {
    let start = Instant::now();
    for session in sessions {
        ensure!(read(*session)? == EVENTS, "a session came back short");
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / sessions.len() as f64)
}

/// Drops the files under `path` from the page cache.
pub fn evict(path: &Path) -> Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| evict(&entry?.path()));
    }
    let file = fs::File::open(path)?;
    file.sync_all()?;
    Ok(rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?)
}

pub fn run(bench: &Bench) -> Result<()> {
    let folder = bench.scratch()?;
    let dir = |name: &str| folder.path().join(name);
    peers::STORES.iter().try_for_each(|name| fs::create_dir(dir(name)))?;
    let store = Options::new().durability(Durability::Buffered).open(dir("sessiondb"))?;
    let mut others = peers::STORES
        .iter()
        .map(|name| peers::open(name, &dir(name)))
        .collect::<Result<Vec<_>>>()?;
    for first in (0..SESSIONS).step_by(AT_ONCE) {
        let scripts = scripts(first);
        let json: Vec<_> = scripts.iter().map(|script| as_json(script)).collect();
        for index in 0..EVENTS {
            for (session, script) in (first..).zip(&scripts) {
                store.append(&key(session), script[index].clone()).create_if_missing().wait()?;
            }
            let events: Vec<_> = (first as u64..)
                .zip(&json)
                .map(|(session, json)| (session, &*json[index]))
                .collect();
            others.iter().try_for_each(|peer| peer.append(index as u32, &events))?;
        }
    }
    let ours =
        |store: &Store, session| Ok(store.get(&key(session)).wait()?.map_or(0, |s| s.events.len()));

    let table = "Reading a recent session of 200 events: µs";
    let recent: Vec<_> = (0..20).flat_map(|_| SESSIONS - AT_ONCE..SESSIONS).collect();
    for _ in 0..bench.rounds * 3 {
        sample(table, "sessiondb", time(&recent, |session| ours(&store, session))?);
        for (name, peer) in peers::STORES.iter().zip(&others) {
            sample(table, name, time(&recent, |session| Ok(peer.read(session as u64)?.len()))?);
        }
    }

    store.compact().wait()?;
    others.iter_mut().try_for_each(|peer| peer.settle())?;
    drop((store, others));
    let table = "Reading an old session of 200 events, from a cold page cache: µs";
    for round in 0..bench.rounds * 3 {
        let old = fastrand::Rng::with_seed(round as u64).choose_multiple(0..SESSIONS, COLD_READS);
        evict(folder.path())?;
        let store = Store::open(dir("sessiondb"))?;
        sample(table, "sessiondb", time(&old, |session| ours(&store, session))?);
        for name in peers::STORES {
            let peer = peers::open(name, &dir(name))?;
            sample(table, name, time(&old, |session| Ok(peer.read(session as u64)?.len()))?);
        }
    }
    Ok(())
}
