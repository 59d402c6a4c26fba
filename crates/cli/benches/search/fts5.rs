//! The same text in SQLite's FTS5, set up to be as fast as it can.

use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, params};
use sessiondb::{SessionKey, op::Search};

use crate::corpus::APPS;

pub struct Fts5(Connection);

impl Fts5 {
    /// Each app has a table. The user is a word of its own column, so a filter by it uses the index.
    pub fn create(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -262144; PRAGMA mmap_size = 2000000000",
        )?;
        for app in APPS {
            connection.execute_batch(&format!(
                "CREATE VIRTUAL TABLE {app} USING fts5(text, user, id UNINDEXED, position UNINDEXED);
                 INSERT INTO {app}({app}, rank) VALUES ('hashsize', 67108864), ('rank', 'bm25(1, 0)');"
            ))?;
        }
        Ok(Self(connection))
    }

    /// Adds texts, each with its session and its position, in one transaction.
    pub fn add(&mut self, texts: &[(SessionKey, i64, String)]) -> Result<()> {
        let transaction = self.0.transaction()?;
        for app in APPS {
            let mut insert =
                transaction.prepare(&format!("INSERT INTO {app} VALUES (?, ?, ?, ?)"))?;
            for (key, position, text) in texts.iter().filter(|(key, ..)| key.app() == app) {
                insert.execute(params![text, key.user(), key.id(), position])?;
            }
        }
        Ok(transaction.commit()?)
    }

    /// Merges each index into one tree, which is fastest to search.
    pub fn optimize(&self) -> Result<()> {
        for app in APPS {
            self.0.execute_batch(&format!("INSERT INTO {app}({app}) VALUES ('optimize')"))?;
        }
        Ok(())
    }

    /// Reads the best 20 hits with their snippets, and returns how many there are.
    pub fn search(&self, search: &Search) -> Result<usize> {
        let app = search.app.as_deref().unwrap_or_default();
        let mut select = self.0.prepare_cached(&format!(
            "SELECT user, id, position, snippet({app}, 0, '«', '»', '…', 24)
             FROM {app} WHERE {app} MATCH ? ORDER BY rank LIMIT 20"
        ))?;
        let query = match &search.user {
            Some(user) => format!("text: ({}) AND user: {user}", search.words),
            None => search.words.clone(),
        };
        let hits = select.query_map([query], |row| row.get::<_, String>(3))?;
        Ok(hits.collect::<Result<Vec<_>, _>>()?.len())
    }
}
