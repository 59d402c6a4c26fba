//! Writes a store out as JSON lines.

use std::{
    fs::File,
    io::{self, BufWriter, IsTerminal, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use indicatif::ProgressBar;
use sessiondb::{
    Error, Event, FeedCursor, Session, State, Store,
    adk::{self, Case},
};
use sessiondb_conversation::Reader;

use crate::{
    describe::write_saved_session,
    format::count,
    output::{self, Output, progress_bar, spinner},
    parquet,
    person::{FoundInApp, apps_with_unowned_sessions, describe_unowned},
    target::{OwnerFilter, StoreArg},
    threads::warn_of_old_threads,
};

const BUFFER_BYTES: usize = 256 << 10;
const NOT_WRITTEN: &str = "the export is incomplete, since its output cannot be written";

/// Write every session to standard output, one a line, as ADK saves them
///
/// If a user or an app has shared keys but no session, the export has one extra line for those
/// keys, with no `id`. `import` reads it all back.
#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    store: StoreArg,

    #[command(flatten)]
    owner: OwnerFilter,

    /// Spell ADK's fields in camelCase, as `adk run --save_session` does, and not in snake_case
    #[arg(long)]
    camel_case: bool,

    /// Write a table for analytics to this file instead, with a row for each event
    #[arg(long, value_name = "FILE", conflicts_with = "camel_case")]
    parquet: Option<PathBuf>,

    /// Only the events after this cursor, which the last export to Parquet has printed
    #[arg(long, value_name = "CURSOR", requires = "parquet", conflicts_with = "user")]
    after: Option<FeedCursor>,
}

impl Export {
    pub fn run(self, output: Output) -> Result<()> {
        let store = self.store.open_to_read()?;
        let Some(path) = &self.parquet else { return self.write_lines(store) };
        let written = parquet::write_events(&store, &self.owner, self.after, path)?;
        output.print(&written, || {
            let next = written.cursor.as_ref();
            let next = next.map(|cursor| format!(" To go on from here, add --after {cursor}"));
            format!("Wrote {} to {path:?}.{}", count(written.rows, "row"), next.unwrap_or_default())
        })
    }

    fn write_lines(self, store: Store) -> Result<()> {
        let case = if self.camel_case { Case::Camel } else { Case::Snake };
        let mut lines = Lines::new(case)?;
        let bar = export_progress(&store);
        let (apps, mut found) = (self.owner.apps(&store)?, Vec::new());
        for app in &apps {
            let sessions_before_app = lines.session_count;
            for user in self.owner.users(&store, app)? {
                export_user(&store, app, &user, &mut lines)?;
                bar.set_position(lines.session_count);
            }
            if let Some(user) = &self.owner.user {
                let user_keys = store.user_state(app, user).wait()?.len() as u64;
                found.push(FoundInApp {
                    app_name: app.clone(),
                    sessions: lines.session_count - sessions_before_app,
                    user_keys,
                });
            }
            // Each session's line has the app's state. With no session, that needs a line of its own.
            if lines.session_count == sessions_before_app && self.owner.user.is_none() {
                lines.write_shared(app, "", &store.app_state(app).wait()?)?;
            }
        }
        lines.finish().context(NOT_WRITTEN)?;
        drop(bar);
        warn_of_old_threads(&store);
        found
            .iter()
            .filter(|found| !found.is_empty())
            .for_each(|found| output::warn(&format!("exported {}", found.describe())));
        if self.owner.user.as_ref().is_some_and(|user| !user.is_empty()) {
            describe_unowned(&apps_with_unowned_sessions(&store, &apps)?)
                .inspect(|warning| output::warn(warning));
        }
        if lines.damaged_count > 0 {
            bail!("the export lacks {}", count(lines.damaged_count, "damaged session"));
        }
        if lines.line_count == 0
            && let Some(flags) = self.owner.as_flags()
        {
            bail!("there is no session or state for {flags}; `sessiondb ls` lists the sessions");
        }
        Ok(())
    }
}

fn export_progress(store: &Store) -> ProgressBar {
    // A bar would be mixed up with the export's own lines.
    if io::stdout().is_terminal() {
        return ProgressBar::hidden();
    }
    // A token for one app may not read the stats.
    let Ok(stats) = store.stats().wait() else { return spinner("Exporting") };
    let bar = progress_bar("Exporting");
    bar.set_length(stats.sessions);
    bar
}

fn export_user(store: &Store, app: &str, user: &str, lines: &mut Lines) -> Result<()> {
    let sessions = store.list(app).user(user).wait()?.sessions;
    let mut keys: Vec<_> = sessions.into_iter().map(|session| session.key).collect();
    keys.sort();
    let sessions_before_user = lines.session_count;
    for key in keys {
        match store.get(&key).wait() {
            Ok(Some(session)) => lines.write_session(&session)?,
            // It has been deleted since it was listed.
            Ok(None) => {}
            Err(error @ Error::Corrupt { .. }) => {
                output::warn(&format!("{key}: {error}"));
                lines.damaged_count += 1;
            }
            Err(error) => return Err(error.into()),
        }
    }
    if lines.session_count == sessions_before_user {
        lines.write_shared(app, user, &store.user_state(app, user).wait()?)?;
    }
    Ok(())
}

/// Writes the export's lines to standard output, and counts them.
struct Lines {
    out: BufWriter<File>,
    case: Case,
    /// The line that is being put together. It is kept so that its memory is used again.
    line: Vec<u8>,
    line_count: u64,
    session_count: u64,
    /// The sessions that were left out because they cannot be read.
    damaged_count: u64,
}

impl Lines {
    fn new(case: Case) -> io::Result<Self> {
        let out = BufWriter::with_capacity(BUFFER_BYTES, output::standard_output()?);
        Ok(Self { out, case, line: Vec::new(), line_count: 0, session_count: 0, damaged_count: 0 })
    }

    fn write_session(&mut self, session: &Session) -> Result<()> {
        // An ADK event is readable as it is.
        let has_binary_events = session.events.iter().any(Event::is_binary);
        let entries =
            if has_binary_events { Reader::default().read(&session.events) } else { Vec::new() };
        write_saved_session(session, &entries, self.case, &mut self.line);
        self.session_count += 1;
        self.end_line()
    }

    fn write_shared(&mut self, app: &str, user: &str, state: &State) -> Result<()> {
        if state.is_empty() {
            return Ok(());
        }
        adk::write_shared(app, user, state, self.case, &mut self.line);
        self.end_line()
    }

    fn end_line(&mut self) -> Result<()> {
        self.line.push(b'\n');
        self.out.write_all(&self.line).context(NOT_WRITTEN)?;
        self.line.clear();
        self.line_count += 1;
        Ok(())
    }

    /// Some file systems report a full disk only when the file is synced.
    fn finish(&mut self) -> io::Result<()> {
        self.out.flush()?;
        let file = self.out.get_ref();
        if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
    }
}
