//! The `sessiondb` command, as a library so that the Python package can ship it too.

mod bench;
mod crashtest;
mod edit;
mod export;
mod import;
mod inspect;
mod kills;
mod nats;
mod output;
mod serve;
mod target;
mod upkeep;

use std::ffi::OsString;

use anyhow::Result;
use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::output::Output;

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
  sessiondb import ./sessions adk.db     Move in from ADK's SQLite file
  sessiondb ls ./sessions                List the sessions
  sessiondb show ./sessions trip-1       Read one
  sessiondb bench                        See what this disk can do

DIR may be in use by other processes. It may also be a server's http(s):// URL, with the token in
SESSIONDB_TOKEN.";

#[derive(Subcommand)]
enum Command {
    Import(import::Import),
    Export(export::Export),
    Ls(inspect::Ls),
    Show(inspect::Show),
    Tail(inspect::Tail),
    Stats(inspect::Stats),
    Patch(edit::Patch),
    Rewind(edit::Rewind),
    Pop(edit::Pop),
    Fork(edit::Fork),
    Restore(edit::Restore),
    Ttl(edit::SetTtl),
    Delete(edit::Delete),
    EraseUser(edit::EraseUser),
    Compact(upkeep::Compact),
    Purge(upkeep::Purge),
    Verify(upkeep::Verify),
    Backup(upkeep::Backup),
    Repair(upkeep::Repair),
    Serve(Box<serve::Serve>),
    Bench(bench::Bench),
    Crashtest(crashtest::Crashtest),
    #[command(hide = true)]
    CrashtestWriter(kills::Writer),
}

/// Runs the command line, and returns its exit code. `program` is how to start it again.
pub fn run(arguments: impl IntoIterator<Item = OsString>, program: Vec<OsString>) -> u8 {
    output::reserve_standard_streams();
    raise_descriptor_limit();
    let Cli { json, command } = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => return error.print().map_or(2, |()| error.exit_code() as u8),
    };
    match dispatch(command, &Output { json }, &program) {
        Ok(()) => 0,
        Err(error) => {
            output::warn(&format!("{error:#}"));
            1
        }
    }
}

/// A server needs a descriptor for each connection, and a reader one for each file of its store.
fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // Most commands need no more than they have.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn dispatch(command: Command, output: &Output, program: &[OsString]) -> Result<()> {
    match command {
        Command::Import(command) => command.run(output),
        Command::Export(command) => command.run(),
        Command::Ls(command) => command.run(output),
        Command::Show(command) => command.run(output),
        Command::Tail(command) => command.run(output),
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
        Command::Serve(command) => command.run(output),
        Command::Bench(command) => command.run(output),
        Command::Crashtest(command) => command.run(output, program),
        Command::CrashtestWriter(command) => command.run(),
    }
}
