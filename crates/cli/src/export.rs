//! Writes a store out as JSON lines.

use std::{
    fs::File,
    io::{self, BufWriter, IsTerminal, Write},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use sessiondb::{
    Error, State, Store,
    adk::{self, Case},
};

use crate::{
    output::{self, count, progress},
    target::{Owner, StoreArg},
};

const NOT_WRITTEN: &str = "the export is incomplete, since its output cannot be written";

/// Write every session to standard output, one a line, as ADK saves them
///
/// Shared state that no session shows gets a line with no `id`. `import` reads it all back.
#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    store: StoreArg,

    #[command(flatten)]
    owner: Owner,

    /// Spell ADK's fields in camelCase, as `adk run --save_session` does, and not in snake_case
    #[arg(long)]
    camel_case: bool,
}

struct Lines {
    out: BufWriter<File>,
    case: Case,
    line: Vec<u8>,
    written_count: u64,
}

impl Lines {
    fn write(&mut self, fill: impl FnOnce(Case, &mut Vec<u8>)) -> Result<()> {
        self.line.clear();
        fill(self.case, &mut self.line);
        self.line.push(b'\n');
        self.written_count += 1;
        self.out.write_all(&self.line).context(NOT_WRITTEN)
    }

    /// Some file systems report a full disk only when the file is synced.
    fn finish(&mut self) -> io::Result<()> {
        self.out.flush()?;
        let file = self.out.get_ref();
        if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
    }

    fn write_shared(&mut self, app: &str, user: &str, state: &State) -> Result<()> {
        if state.is_empty() {
            return Ok(());
        }
        self.write(|case, line| adk::write_shared(app, user, state, case, line))
    }
}

impl Export {
    pub fn run(self) -> Result<()> {
        let store = self.store.read()?;
        let case = if self.camel_case { Case::Camel } else { Case::Snake };
        let mut lines = Lines {
            out: BufWriter::with_capacity(256 << 10, output::standard_output()?),
            case,
            line: Vec::new(),
            written_count: 0,
        };
        let total = store.stats().wait().ok().map(|stats| stats.sessions);
        let bar = if io::stdout().is_terminal() {
            indicatif::ProgressBar::hidden()
        } else {
            progress("Exporting", total)
        };
        let mut damaged_count = 0;
        for app in self.owner.apps(&store)? {
            let shown_before = bar.position();
            let users = self
                .owner
                .user
                .clone()
                .map_or_else(|| store.users(&app).wait(), |user| Ok(vec![user]))?;
            for user in users {
                let (written, damaged) = export_user(&store, &app, &user, &mut lines)?;
                bar.inc(written);
                damaged_count += damaged;
            }
            if bar.position() == shown_before && self.owner.user.is_none() {
                lines.write_shared(&app, "", &store.app_state(&app).wait()?)?;
            }
        }
        lines.finish().context(NOT_WRITTEN)?;
        ensure!(damaged_count == 0, "the export lacks {}", count(damaged_count, "damaged session"));
        if lines.written_count == 0
            && let Some(filter) = output::owner_filter(&self.owner)
        {
            bail!("there is no session or state for {filter}; `sessiondb ls` lists the sessions");
        }
        Ok(())
    }
}

/// Returns how many sessions were written, and how many were too damaged.
fn export_user(store: &Store, app: &str, user: &str, lines: &mut Lines) -> Result<(u64, u64)> {
    let mut keys: Vec<_> = store
        .list(app)
        .user(user)
        .wait()?
        .sessions
        .into_iter()
        .map(|session| session.key)
        .collect();
    keys.sort();
    let (mut written, mut damaged) = (0, 0);
    for key in keys {
        match store.get(&key).wait() {
            Ok(Some(session)) => {
                lines.write(|case, line| adk::write_session(&session, case, line))?;
                written += 1;
            }
            Ok(None) => {}
            Err(error @ Error::Corrupt { .. }) => {
                output::warn(&format!("{key}: {error}"));
                damaged += 1;
            }
            Err(error) => return Err(error.into()),
        }
    }
    if written == 0 {
        lines.write_shared(app, user, &store.user_state(app, user).wait()?)?;
    }
    Ok((written, damaged))
}
