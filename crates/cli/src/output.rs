//! Tables for people, JSON for programs, and progress on standard error.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::{AsFd, AsRawFd, IntoRawFd},
    time::Duration,
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use sessiondb::{Session, Timestamp};

use crate::target::Owner;

pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as one line of JSON, or else `text`.
    ///
    /// A reader that has left, as `head` does, is no failure. The command goes on to its own outcome.
    pub fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        print_line(&self.line(value, text)?).map(drop)
    }

    /// What [`Output::print`] prints.
    pub fn line(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<String> {
        Ok(if self.json { serde_json::to_string(value)? } else { printable_lines(&text()) })
    }

    /// Reports a change to a session.
    pub fn changed(&self, verb: &str, session: &Session) -> Result<()> {
        let text =
            || format!("{verb} {}: it has {}.", session.key, count(session.event_count(), "event"));
        self.print(&Listed::from(session), text)
    }
}

/// Prints a line, and returns whether standard output still has a reader.
pub fn print_line(line: &str) -> Result<bool> {
    match standard_output()?.write_all(format!("{line}\n").as_bytes()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(error).context("the command has run, but its output cannot be written"),
    }
}

/// Standard output as a file. [`io::stdout`] reports success when it is not open for writing.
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

/// A session without its events.
#[derive(Serialize)]
pub struct Listed<'a> {
    app_name: &'a str,
    user_id: &'a str,
    id: &'a str,
    event_count: u64,
    last_update_time: f64,
    expire_time: Option<f64>,
    version: String,
    cursor: String,
    state: sessiondb::Json,
}

impl<'a> From<&'a Session> for Listed<'a> {
    fn from(session: &'a Session) -> Self {
        Self {
            app_name: session.key.app(),
            user_id: session.key.user(),
            id: session.key.id(),
            event_count: session.event_count(),
            last_update_time: session.updated.seconds(),
            expire_time: session.expires.map(Timestamp::seconds),
            version: session.version.to_string(),
            cursor: sessiondb::Cursor::past(session).to_string(),
            state: session.state.to_json(),
        }
    }
}

/// Escapes whatever could move the cursor, recolour the terminal or reorder the line.
pub fn printable(text: &str) -> String {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().fold(String::new(), |mut out, c| {
        if is_unsafe(c) {
            out.extend(c.escape_default())
        } else {
            out.push(c)
        }
        out
    })
}

pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Columns under a header. An empty header is left out.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    if header != [""; N] {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Names and values, one pair a line.
pub fn facts<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table([""; 2], pairs.into_iter().map(|(name, value)| [name.into(), value]))
}

/// The `--app` and `--user` that were given, if any.
pub fn owner_filter(owner: &Owner) -> Option<String> {
    let app = owner.app.iter().map(|app| format!("--app {app:?}"));
    let user = owner.user.iter().map(|user| format!("--user {user:?}"));
    app.chain(user).reduce(|app, user| format!("{app} {user}"))
}

pub fn number(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

pub fn count(amount: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(amount), if amount == 1 { "" } else { "s" })
}

pub fn bytes(size_bytes: u64) -> String {
    indicatif::HumanBytes(size_bytes).to_string()
}

pub fn time(timestamp: Timestamp) -> String {
    let civil = jiff::Timestamp::from_second(timestamp.seconds().floor() as i64);
    civil.map_or_else(|_| timestamp.seconds().to_string(), |civil| civil.to_string())
}

/// A bar for `total` steps, or a spinner. It shows only on a terminal, and clears itself.
pub fn progress(label: &str, total: Option<u64>) -> ProgressBar {
    let template = if total.is_some() {
        "{msg} {wide_bar} {percent}% {eta}"
    } else {
        "{msg} {spinner} {elapsed}"
    };
    let bar = ProgressBar::new(total.unwrap_or(0))
        .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
        .with_message(printable(label))
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// Reads a length of time such as `90s`, `15m`, `12h` or `30d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    if let Ok(seconds) = text.parse() {
        return Ok(Duration::try_from_secs_f64(seconds)?);
    }
    let span: jiff::Span = text.parse()?;
    Ok(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?.try_into()?)
}
