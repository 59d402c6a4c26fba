//! Times sessiondb beside adk-rust's SQLite service. It prints a line of JSON for each sample.

use std::time::Instant;

use adk_core::{Content, Event};
use adk_session::{
    AppendEventRequest, CreateRequest, GetRequest, SessionService, SqliteSessionService,
};
use anyhow::Result;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePool, SqliteSynchronous};

const CALLS: usize = 100;

/// The microseconds of one read, and of one write.
async fn time(service: &dyn SessionService, length: usize) -> Result<[f64; 2]> {
    let (app_name, user_id, rng) =
        ("bench".to_owned(), "user".to_owned(), &mut fastrand::Rng::new());
    let create = CreateRequest {
        app_name: app_name.clone(),
        user_id: user_id.clone(),
        session_id: None,
        state: [].into(),
    };
    let session = service.create(create).await?;
    let identity = session.try_identity()?;
    let request = |count: usize| {
        let mut event = Event::new("invocation");
        event.set_content(Content::new("model").with_text(sessiondb_workload::prose(rng, 700)));
        event.actions.state_delta.insert("count".into(), count.into());
        AppendEventRequest { identity: identity.clone(), event }
    };
    let mut requests = Vec::from_iter((0..length + CALLS).map(request)).into_iter();
    for request in requests.by_ref().take(length) {
        service.append_event_for_identity(request).await?;
    }

    let get = GetRequest {
        app_name,
        user_id,
        session_id: session.id().into(),
        num_recent_events: None,
        after: None,
    };
    let start = Instant::now();
    for _ in 0..CALLS {
        anyhow::ensure!(service.get(get.clone()).await?.events().len() == length);
    }
    let read = start.elapsed();
    for request in requests {
        service.append_event_for_identity(request).await?;
    }
    Ok([read, start.elapsed() - read].map(|time| time.as_secs_f64() * 1e6 / CALLS as f64))
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir_in(std::env::args().nth(1).unwrap_or(".".into()))?;
    let options =
        SqliteConnectOptions::new().filename(folder.path().join("adk.db")).create_if_missing(true);
    let options = options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
    let sqlite = SqliteSessionService::from_pool(SqlitePool::connect_with(options).await?);
    sqlite.migrate().await?;
    let ours = sessiondb_adk::Service::open(folder.path().join("own"))?;
    for (length, label) in [(10, "10"), (1000, "1,000")].repeat(5) {
        for (column, service) in [("sessiondb", &ours as &dyn SessionService), ("SQLite", &sqlite)]
        {
            for (operation, value) in
                ["read", "write"].into_iter().zip(time(service, length).await?)
            {
                let (table, name) =
                    ("adk-rust: µs an operation", format!("{operation}, {label} events"));
                println!(
                    "{}",
                    serde_json::json!({"table": table, "name": name, "column": column, "value": value})
                );
            }
        }
    }
    Ok(())
}
