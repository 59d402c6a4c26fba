//! Tells ADK's SQLite databases from those of other products, by their tables.

use anyhow::{Result, bail, ensure};
use rusqlite::Connection;

const COLUMNS: &str = "SELECT tables.name, columns.name, upper(columns.type) \
    FROM sqlite_master tables, pragma_table_info(tables.name) columns \
    WHERE tables.type = 'table' AND tables.sql NOT LIKE 'CREATE VIRTUAL%'";

struct Column {
    table: String,
    name: String,
    declared_type: String,
}

/// Refuses a database that cannot be imported, and says whose it is.
pub fn check(connection: &Connection) -> Result<()> {
    let mut query = connection.prepare(COLUMNS)?;
    let columns = query.query_map([], |row| {
        Ok(Column { table: row.get(0)?, name: row.get(1)?, declared_type: row.get(2)? })
    });
    let columns = columns?.collect::<rusqlite::Result<Vec<_>>>()?;
    let find = |table: &str, name: &str| {
        columns.iter().find(|column| column.table == table && column.name == name)
    };
    let has = |table, name| find(table, name).is_some();

    if has("events", "event_data") && has("sessions", "state") {
        return if has("adk_internal_metadata", "value") {
            check_version(connection)
        } else {
            Ok(())
        };
    }
    let has_v0_columns = has("events", "actions") && has("events", "invocation_id");
    let writer = if has("events", "llm_response") {
        "adk-rust's SqliteSessionService"
    } else if has_v0_columns && find("events", "id").is_some_and(|id| id.declared_type == "TEXT") {
        // ADK Go has the columns of Python's v0 schema, where they are declared as VARCHAR.
        "ADK Go's database session service"
    } else if has_v0_columns {
        bail!(
            "it has ADK's old v0 schema, whose events are Python pickles. Convert it, and import the result:\n  \
             adk migrate session --source_db_url sqlite:///OLD.db --dest_db_url sqlite:///NEW.db"
        );
    } else if has("checkpoints", "thread_id") {
        "LangGraph's SqliteSaver"
    } else if columns.iter().any(|column| column.name == "message_data") {
        // Its users can choose the names of its tables.
        "the OpenAI Agents SDK's SQLiteSession"
    } else {
        bail!("it is a SQLite database, but has no ADK sessions");
    };
    bail!("it is a database of {writer}, which `import` cannot read")
}

fn check_version(connection: &Connection) -> Result<()> {
    let query = "SELECT max(value) FROM adk_internal_metadata WHERE key = 'schema_version'";
    let version: Option<String> = connection.query_row(query, [], |row| row.get(0))?;
    let version = version.unwrap_or("1".into());
    ensure!(
        version == "1",
        "it has version {version:?} of ADK's schema, and only version 1 is known"
    );
    Ok(())
}
