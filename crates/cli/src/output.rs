//! Prints results to standard output, and warnings and progress to standard error.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::{AsFd, AsRawFd, IntoRawFd},
    time::Duration,
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use sessiondb::{Cursor, Json, Session, Timestamp};

use crate::format::{count, printable, printable_lines};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// The form in which a command prints its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    /// Tables and sentences, for people.
    Text,
    /// One line of JSON, for programs.
    Json,
}

impl Output {
    /// Prints `value` as JSON, or else `text`.
    ///
    /// It is not a failure if the reader has gone, as `head` does once it has enough lines.
    pub fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print_line(&self.render(value, text)?)?;
        Ok(())
    }

    /// What [`Output::print`] would print.
    pub fn render(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<String> {
        Ok(match self {
            Self::Text => printable_lines(&text()),
            Self::Json => serde_json::to_string(value)?,
        })
    }

    /// Reports a change to a session. `verb` begins the sentence, as `Patched` does.
    pub fn print_change(self, verb: &str, session: &Session) -> Result<()> {
        self.print(&SessionSummary::from(session), || {
            format!("{verb} {}: it has {}.", session.key, count(session.event_count(), "event"))
        })
    }
}

/// Whether anything still reads standard output.
#[derive(PartialEq)]
pub enum Reader {
    Present,
    Gone,
}

pub fn print_line(line: &str) -> Result<Reader> {
    match standard_output()?.write_all(format!("{line}\n").as_bytes()) {
        Ok(()) => Ok(Reader::Present),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(error) => Err(error).context("the command has run, but its output cannot be written"),
    }
}

/// Standard output as a file. [`io::stdout`] will not do, because it reports success when the
/// descriptor is not open for writing.
pub fn standard_output() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Prints to standard error. If that fails, there is nowhere left to say so.
pub fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "sessiondb: {}", printable_lines(message));
}

/// Gives each standard stream that is closed a file that refuses writes. Otherwise the next file to
/// be opened, such as one of a store, would get its descriptor and the command's output.
pub fn reserve_standard_streams() {
    while let Ok(null) = File::open("/dev/null")
        && null.as_raw_fd() <= io::stderr().as_raw_fd()
    {
        // It stays open until the process ends.
        let _ = null.into_raw_fd();
    }
}

/// The JSON of a session without its events.
#[derive(Serialize)]
pub struct SessionSummary<'a> {
    app_name: &'a str,
    user_id: &'a str,
    id: &'a str,
    event_count: u64,
    last_update_time: f64,
    expire_time: Option<f64>,
    version: String,
    cursor: String,
    state: Json,
}

impl<'a> From<&'a Session> for SessionSummary<'a> {
    fn from(session: &'a Session) -> Self {
        Self {
            app_name: session.key.app(),
            user_id: session.key.user(),
            id: session.key.id(),
            event_count: session.event_count(),
            last_update_time: session.updated.seconds(),
            expire_time: session.expires.map(Timestamp::seconds),
            version: session.version.to_string(),
            cursor: Cursor::past(session).to_string(),
            state: session.state.to_json(),
        }
    }
}

/// Shows that work of unknown length is under way.
pub fn spinner(label: &str) -> ProgressBar {
    show_progress(label, "{msg} {spinner} {elapsed}")
}

/// Shows how far some work has come. Give it the number of steps with [`ProgressBar::set_length`].
pub fn progress_bar(label: &str) -> ProgressBar {
    show_progress(label, "{msg} {wide_bar} {percent}% {eta}")
}

/// It shows only on a terminal, and clears itself when it is dropped.
fn show_progress(label: &str, template: &str) -> ProgressBar {
    let bar = ProgressBar::new(0)
        .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
        .with_message(printable(label))
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(REDRAW_INTERVAL);
    }
    bar
}
