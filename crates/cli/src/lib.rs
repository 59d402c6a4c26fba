//! The `sessiondb` command, as a library so that the Python package can ship it too.
//!
//! Each subcommand is a struct of its arguments with a `run` method. The doc comments on the struct
//! and its fields are its `--help`.
//!
//! # Layers
//!
//! Each module uses only those in the rows above it.
//!
//! | Module | Job |
//! |---|---|
//! | `src/format` | tables, numbers, sizes and times as text |
//! | `src/output` | prints results, warnings and progress |
//! | `src/warnings` | passes on the engine's warnings |
//! | `src/duration` | reads a length of time or a moment |
//! | `src/target` | the arguments that name a store, a session and a point |
//! | `src/scratch` | temporary folders |
//! | `src/input` | reads the files that the arguments name |
//! | `src/describe` | the entries of a conversation as text |
//! | `src/threads` | `migrate`, and what other commands have to know about LangGraph's threads |
//! | `src/inspect` | `ls`, `index-keys` and `stats` |
//! | `src/search` | `search` |
//! | `src/changes` | `changes` |
//! | `src/conversation` | `show`, `tail` and `blame` |
//! | `src/person` | `erase-user` |
//! | `src/edit` | `patch`, `rewind`, `pop`, `fork`, `restore`, `ttl` and `delete` |
//! | `src/upkeep` | `compact`, `purge`, `verify`, `backup` and `repair` |
//! | `src/import` | `import` |
//! | `src/parquet` | the table of events that `export --parquet` writes |
//! | `src/export` | `export` |
//! | `src/serve` | `serve` |
//! | `src/bench` | `bench` |
//! | `src/crashtest` | `crashtest` |

mod bench;
mod changes;
mod conversation;
mod crashtest;
mod describe;
mod duration;
mod edit;
mod export;
mod format;
mod import;
mod input;
mod inspect;
mod output;
mod parquet;
mod person;
mod scratch;
mod search;
mod serve;
mod target;
mod threads;
mod upkeep;
mod warnings;

use std::ffi::OsString;

use anyhow::Result;
use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::output::Output;
pub use crate::warnings::{Warning, report_warnings};

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
/// The exit code that clap gives to a wrong command line.
const USAGE_ERROR: u8 = 2;

/// A durable store for AI-agent sessions.
#[derive(Parser)]
#[command(name = "sessiondb", bin_name = "sessiondb", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    /// Print JSON for programs, and not tables for people
    #[arg(long, global = true)]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  sessiondb import ./sessions adk.db     Move in from a framework's SQLite file
  sessiondb ls ./sessions                List the sessions
  sessiondb search ./sessions refund     Find a conversation
  sessiondb show ./sessions trip-1       Read one
  sessiondb bench                        See what this disk can do

DIR may be in use by other processes. It may also be a server's http(s):// URL, with the token in
SESSIONDB_TOKEN.";

#[derive(Subcommand)]
enum Command {
    Import(import::Import),
    Export(export::Export),
    Ls(inspect::Ls),
    Search(search::Search),
    Show(conversation::Show),
    Tail(conversation::Tail),
    Blame(conversation::Blame),
    Changes(changes::Changes),
    Stats(inspect::Stats),
    IndexKeys(inspect::IndexKeys),
    Patch(edit::Patch),
    Rewind(edit::Rewind),
    Pop(edit::Pop),
    Fork(edit::Fork),
    Restore(edit::Restore),
    Ttl(edit::SetTtl),
    Delete(edit::Delete),
    EraseUser(person::EraseUser),
    Compact(upkeep::Compact),
    Purge(upkeep::Purge),
    Verify(upkeep::Verify),
    Backup(upkeep::Backup),
    Repair(upkeep::Repair),
    Migrate(threads::Migrate),
    Serve(Box<serve::Serve>),
    Bench(bench::Bench),
    Crashtest(crashtest::Crashtest),
    #[command(hide = true)]
    CrashtestWriter(crashtest::Writer),
}

/// Runs the command line, and returns its exit code.
///
/// `program` is the command that starts `sessiondb`, with any first arguments, such as
/// `python -m sessiondb`. `crashtest` starts its writers with it.
pub fn run(arguments: impl IntoIterator<Item = OsString>, program: Vec<OsString>) -> u8 {
    output::reserve_standard_streams();
    raise_descriptor_limit();
    let Cli { json, command } = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => return error.print().map_or(USAGE_ERROR, |()| error.exit_code() as u8),
    };
    let output = if json { Output::Json } else { Output::Text };
    // The server has a log of its own, and a crash test causes failures on purpose.
    if !matches!(command, Command::Serve(_) | Command::Crashtest(_) | Command::CrashtestWriter(_)) {
        report_warnings(|warning| output::warn(&warning.text));
    }
    match dispatch(command, output, &program) {
        Ok(()) => SUCCESS,
        Err(error) => {
            output::warn(&format!("{error:#}"));
            FAILURE
        }
    }
}

/// A server needs a descriptor for each connection, and a reader one for each file of its store.
fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // A failure is ignored, since the present limit is enough for most commands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn dispatch(command: Command, output: Output, program: &[OsString]) -> Result<()> {
    match command {
        Command::Import(command) => command.run(output),
        Command::Export(command) => command.run(output),
        Command::Search(command) => command.run(output),
        Command::Changes(command) => command.run(),
        Command::IndexKeys(command) => command.run(output),
        Command::Ls(command) => command.run(output),
        Command::Show(command) => command.run(output),
        Command::Tail(command) => command.run(output),
        Command::Blame(command) => command.run(output),
        Command::Stats(command) => command.run(output),
        Command::Patch(command) => command.run(output),
        Command::Rewind(command) => command.run(output),
        Command::Pop(command) => command.run(output),
        Command::Fork(command) => command.run(output),
        Command::Restore(command) => command.run(output),
        Command::Ttl(command) => command.run(output),
        Command::Delete(command) => command.run(output),
        Command::EraseUser(command) => command.run(output),
        Command::Compact(command) => command.run(output),
        Command::Purge(command) => command.run(output),
        Command::Verify(command) => command.run(output),
        Command::Backup(command) => command.run(output),
        Command::Repair(command) => command.run(output),
        Command::Migrate(command) => command.run(output),
        Command::Serve(command) => command.run(output),
        Command::Bench(command) => command.run(output),
        Command::Crashtest(command) => command.run(output, program),
        Command::CrashtestWriter(command) => command.run(),
    }
}
