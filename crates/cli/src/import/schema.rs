//! Tells by a SQLite database's tables which framework wrote it.

use anyhow::{Result, bail, ensure};
use rusqlite::Connection;

const COLUMNS: &str = "SELECT tables.name, columns.name, upper(columns.type) \
    FROM sqlite_master tables, pragma_table_info(tables.name) columns \
    WHERE tables.type = 'table' AND tables.sql NOT LIKE 'CREATE VIRTUAL%'";

pub enum Kind {
    Adk(Language),
    LangGraph,
    /// With the name of its table of items.
    OpenAiAgents {
        table: String,
    },
}

#[derive(Clone, Copy)]
pub enum Language {
    Python,
    Go,
}

struct Column {
    table: String,
    name: String,
    declared_type: String,
}

/// Refuses a database that cannot be imported, and says whose it is.
pub fn detect(connection: &Connection) -> Result<Kind> {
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
        if has("adk_internal_metadata", "value") {
            check_version(connection)?;
        }
        return Ok(Kind::Adk(Language::Python));
    }
    let has_v0_columns = has("events", "actions") && has("events", "invocation_id");
    // The Agents SDK's users can choose the names of its tables.
    let item_tables =
        columns.iter().filter(|column| column.name == "message_data").map(|column| &column.table);
    let item_tables: Vec<_> = item_tables.collect();
    if has("events", "llm_response") {
        bail!("it is a database of adk-rust's SqliteSessionService, which `import` cannot read")
    } else if has_v0_columns && find("events", "id").is_some_and(|id| id.declared_type == "TEXT") {
        // ADK Go has the columns of Python's v0 schema, where they are declared as VARCHAR.
        Ok(Kind::Adk(Language::Go))
    } else if has_v0_columns {
        bail!(
            "it has ADK's old v0 schema, whose events are Python pickles. Convert it, and import the result:\n  \
             adk migrate session --source_db_url sqlite:///OLD.db --dest_db_url sqlite:///NEW.db"
        );
    } else if has("checkpoints", "thread_id") {
        ensure!(
            item_tables.is_empty(),
            "it has tables of both LangGraph and the Agents SDK; import a copy of it for each, without the other's"
        );
        Ok(Kind::LangGraph)
    } else if let [table, others @ ..] = &item_tables[..] {
        ensure!(
            others.is_empty(),
            "it has several tables of the Agents SDK's items, {item_tables:?}; import a copy of it for each, without the others"
        );
        check_no_branches(connection, has("message_structure", "branch_id"))?;
        Ok(Kind::OpenAiAgents { table: table.to_string() })
    } else {
        bail!(
            "it is a SQLite database, but has no sessions of ADK, LangGraph or the OpenAI Agents SDK"
        )
    }
}

/// An `AdvancedSQLiteSession` has the items of all its branches in one table.
fn check_no_branches(connection: &Connection, has_structure: bool) -> Result<()> {
    let query = "SELECT count(*) > 0 FROM message_structure WHERE branch_id != 'main'";
    let has_branches = has_structure && connection.query_row(query, [], |row| row.get(0))?;
    ensure!(
        !has_branches,
        "it has branches of an AdvancedSQLiteSession, which would be mixed into one conversation"
    );
    Ok(())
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
