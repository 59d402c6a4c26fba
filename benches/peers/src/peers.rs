//! The other engines. Each stores an event's JSON under its session and index, and nothing else: no
//! state, no version check and no list order. So they do less for each append than sessiondb.

use std::path::Path;

use anyhow::Result;
use parking_lot::Mutex;
use redb::ReadableDatabase;

pub trait Peer: Sync {
    /// Stores one event for each of the sessions, and returns once they are durable.
    fn append(&self, index: u32, events: &[(u64, &[u8])]) -> Result<()>;

    /// Copies out a session's events. The logs, which cannot, give none.
    fn read(&self, _session: u64) -> Result<Vec<Vec<u8>>> {
        Ok(Vec::new())
    }

    /// Tidies the files, as the engine would have by the time that its sessions are old.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }
}

pub const LOGS: [&str; 2] = ["okaywal", "raft-engine"];
pub const STORES: [&str; 3] = ["fjall", "redb", "SQLite"];

pub fn open(name: &str, dir: &Path) -> Result<Box<dyn Peer>> {
    Ok(match name {
        "okaywal" => Box::new(Okaywal::open(dir)?),
        "raft-engine" => Box::new(open_raft(dir)?),
        "fjall" => {
            let database = fjall::Database::builder(dir).cache_size(64 << 20).open()?;
            Box::new(Fjall(
                database.keyspace("events", fjall::KeyspaceCreateOptions::default)?,
                database,
            ))
        }
        "redb" => Box::new(redb::Database::create(dir.join("events.redb"))?),
        _ => Box::new(Sqlite::open(dir)?),
    })
}

fn key(session: u64, index: u32) -> [u8; 12] {
    let mut key = [0; 12];
    key[..8].copy_from_slice(&session.to_be_bytes());
    key[8..].copy_from_slice(&index.to_be_bytes());
    key
}

/// Its checkpoints drop the entries, so that it recycles its files and keeps nothing.
struct Okaywal(okaywal::WriteAheadLog);

impl Okaywal {
    fn open(dir: &Path) -> Result<Self> {
        let config = okaywal::Configuration::default_for(dir)
            .preallocate_bytes(16 << 20)
            .checkpoint_after_bytes(15 << 20)
            .buffer_bytes(256 << 10);
        Ok(Self(config.open(okaywal::LogVoid)?))
    }
}

impl Peer for Okaywal {
    fn append(&self, _index: u32, events: &[(u64, &[u8])]) -> Result<()> {
        let mut entry = self.0.begin_entry()?;
        events.iter().try_for_each(|(_, event)| entry.write_chunk(event).map(drop))?;
        entry.commit()?;
        Ok(())
    }
}

impl Drop for Okaywal {
    fn drop(&mut self) {
        let _ = self.0.clone().shutdown();
    }
}

/// Events go in as log entries, whose bodies it keeps on disk, and not as values, which it keeps
/// in memory.
struct RaftEntry;

impl raft_engine::MessageExt for RaftEntry {
    type Entry = protobuf::well_known_types::Any;

    fn index(entry: &Self::Entry) -> u64 {
        entry.type_url.parse().expect("the index was written as a number")
    }
}

pub fn open_raft(dir: &Path) -> Result<raft_engine::Engine> {
    let dir = dir.display().to_string();
    Ok(raft_engine::Engine::open(raft_engine::Config {
        dir,
        enable_log_recycle: true,
        ..Default::default()
    })?)
}

impl Peer for raft_engine::Engine {
    fn append(&self, index: u32, events: &[(u64, &[u8])]) -> Result<()> {
        let mut batch = raft_engine::LogBatch::default();
        for (session, event) in events {
            let entry = protobuf::well_known_types::Any {
                type_url: (index + 1).to_string(),
                value: event.to_vec(),
                ..Default::default()
            };
            batch.add_entries::<RaftEntry>(*session, &[entry])?;
        }
        self.write(&mut batch, true)?;
        Ok(())
    }
}

struct Fjall(fjall::Keyspace, fjall::Database);

impl Peer for Fjall {
    fn append(&self, index: u32, events: &[(u64, &[u8])]) -> Result<()> {
        let mut batch = self.1.batch().durability(Some(fjall::PersistMode::SyncData));
        events
            .iter()
            .for_each(|(session, event)| batch.insert(&self.0, key(*session, index), *event));
        Ok(batch.commit()?)
    }

    fn read(&self, session: u64) -> Result<Vec<Vec<u8>>> {
        self.0.prefix(session.to_be_bytes()).map(|item| Ok(item.value()?.to_vec())).collect()
    }

    fn settle(&mut self) -> Result<()> {
        self.0.rotate_memtable_and_wait()?;
        Ok(self.0.major_compact()?)
    }
}

const REDB_EVENTS: redb::TableDefinition<'_, (u64, u32), &[u8]> =
    redb::TableDefinition::new("events");

impl Peer for redb::Database {
    fn append(&self, index: u32, events: &[(u64, &[u8])]) -> Result<()> {
        let transaction = self.begin_write()?;
        let mut table = transaction.open_table(REDB_EVENTS)?;
        events
            .iter()
            .try_for_each(|(session, event)| table.insert((*session, index), event).map(drop))?;
        drop(table);
        Ok(transaction.commit()?)
    }

    fn read(&self, session: u64) -> Result<Vec<Vec<u8>>> {
        let table = self.begin_read()?.open_table(REDB_EVENTS)?;
        redb::ReadableTable::range(&table, (session, 0)..(session + 1, 0))?
            .map(|item| Ok(item?.1.value().to_vec()))
            .collect()
    }

    fn settle(&mut self) -> Result<()> {
        self.compact(redb::CompactionMode::Maximum)?;
        Ok(())
    }
}

/// It syncs each commit, and has a cache of 64 MiB.
pub fn connect_sqlite(dir: &Path) -> Result<rusqlite::Connection> {
    let connection = rusqlite::Connection::open(dir.join("events.db"))?;
    connection.execute_batch(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA cache_size = -65536; PRAGMA mmap_size = 2000000000",
    )?;
    Ok(connection)
}

/// One connection behind a lock, which is faster than many that wait for SQLite's own.
struct Sqlite(Mutex<rusqlite::Connection>);

impl Sqlite {
    fn open(dir: &Path) -> Result<Self> {
        let connection = connect_sqlite(dir)?;
        connection.execute_batch(
            "CREATE TABLE IF NOT EXISTS events (key INTEGER PRIMARY KEY, json BLOB NOT NULL)",
        )?;
        Ok(Self(connection.into()))
    }
}

impl Peer for Sqlite {
    fn append(&self, index: u32, events: &[(u64, &[u8])]) -> Result<()> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        for (session, event) in events {
            let key = (*session as i64) << 16 | i64::from(index);
            transaction
                .prepare_cached("INSERT INTO events VALUES (?, ?)")?
                .execute((key, event))?;
        }
        Ok(transaction.commit()?)
    }

    fn read(&self, session: u64) -> Result<Vec<Vec<u8>>> {
        let (connection, first) = (self.0.lock(), (session as i64) << 16);
        let mut select = connection
            .prepare_cached("SELECT json FROM events WHERE key >= ? AND key < ? ORDER BY key")?;
        Ok(select
            .query_map([first, first + (1 << 16)], |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }

    fn settle(&mut self) -> Result<()> {
        Ok(self.0.lock().execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}
