//! The same text in SQLite's FTS5, set up to be as fast as it can.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, params};
use sessiondb::{SessionKey, op::Search};

pub struct Fts5(Connection);

impl Fts5 {
    /// The app and the user are words of their own columns, so a filter by them uses the index.
    pub fn create(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -262144; PRAGMA mmap_size = 2000000000;
             CREATE VIRTUAL TABLE texts USING fts5(text, app, user, id UNINDEXED, position UNINDEXED);
             INSERT INTO texts(texts, rank) VALUES ('hashsize', 67108864), ('rank', 'bm25(1, 0, 0)');",
        )?;
        Ok(Self(connection))
    }

    /// Adds texts, each with its session and its position, in one transaction.
    pub fn add(&mut self, texts: &[(SessionKey, i64, String)]) -> Result<()> {
        let transaction = self.0.transaction()?;
        for (key, position, text) in texts {
            let mut insert =
                transaction.prepare_cached("INSERT INTO texts VALUES (?, ?, ?, ?, ?)")?;
            insert.execute(params![text, key.app(), key.user(), key.id(), position])?;
        }
        Ok(transaction.commit()?)
    }

    /// Merges the index into one tree, which is fastest to search.
    pub fn optimize(&self) -> Result<()> {
        Ok(self.0.execute_batch("INSERT INTO texts(texts) VALUES ('optimize')")?)
    }

    /// Reads the best 20 hits with their snippets, and returns how many there are.
    pub fn search(&self, search: &Search) -> Result<usize> {
        // A user belongs to one app, so FTS5 is spared the second filter.
        let filter = match (&search.user, &search.app) {
            (Some(user), _) => format!("user: {user}"),
            (None, app) => format!("app: {}", app.as_deref().unwrap_or_default()),
        };
        let mut select = self.0.prepare_cached(
            "SELECT app, user, id, position, snippet(texts, 0, '«', '»', '…', 24)
             FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT 20",
        )?;
        let query = format!("text: ({}) AND {filter}", search.words);
        let hits = select.query_map([query], |row| row.get::<_, String>(4))?;
        Ok(hits.collect::<Result<Vec<_>, _>>()?.len())
    }
}
