//! Search beside SQLite's FTS5, the change feed beside `export`, and filtered lists, on a million events.
//!
//! It prints a line of JSON for each sample. An argument is the number of sessions, of 50 events each.

mod appends;
mod corpus;
mod fts5;
mod reading;
mod searches;

use std::time::Instant;

use anyhow::Result;

fn sample(table: &str, name: &str, column: &str, value: f64) {
    println!(
        "{}",
        serde_json::json!({"table": table, "name": name, "column": column, "value": value})
    );
}

/// What `work` returns, and how many seconds it took.
fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}

fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let session_count =
        std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(20_000);
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let dir = scratch.path().join("store");
    corpus::fill(&dir, session_count)?;
    reading::compare_feed_with_export(&dir)?;
    reading::time_lists(&dir)?;
    searches::compare(&dir, &scratch.path().join("fts5.db"), session_count)?;
    appends::compare(&dir)
}
