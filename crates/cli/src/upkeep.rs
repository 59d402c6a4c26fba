//! The commands that look after a store as a whole.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use sessiondb::{Store, Verified, disk::OsDisk, transport::OutputDir};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::{
    format::{bytes, count},
    output::{Output, progress_bar, spinner},
    target::StoreArg,
};

const STOP_SIGNALS: [i32; 2] = [SIGINT, SIGTERM];

/// Move the log into compressed packs now, and give back the space that is not needed
#[derive(Args)]
pub struct Compact {
    #[command(flatten)]
    store: StoreArg,
}

impl Compact {
    pub fn run(self, output: Output) -> Result<()> {
        shrink(&self.store, output, "Compacted", |store| store.compact().wait())
    }
}

/// Compact so that nothing deleted, rewound or expired remains in any file
#[derive(Args)]
pub struct Purge {
    #[command(flatten)]
    store: StoreArg,
}

impl Purge {
    pub fn run(self, output: Output) -> Result<()> {
        shrink(&self.store, output, "Purged", |store| store.purge().wait())
    }
}

/// Runs `work`, and reports the size of the store before and after it.
fn shrink(
    store: &StoreArg,
    output: Output,
    verb: &str,
    work: fn(&Store) -> sessiondb::Result<()>,
) -> Result<()> {
    let spinner = spinner("Compacting");
    let store = store.open_to_write()?;
    let before = store.stats().wait()?.disk_bytes();
    work(&store)?;
    let after = store.stats().wait()?.disk_bytes();
    drop(spinner);
    let text = || format!("{verb} the store from {} to {}.", bytes(before), bytes(after));
    output.print(&json!({"bytes_before": before, "bytes_after": after}), text)
}

/// Check every checksum and cross-reference. It changes nothing, and fails if it finds damage
#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    store: StoreArg,
}

impl Verify {
    pub fn run(self, output: Output) -> Result<()> {
        let spinner = spinner("Verifying");
        let (verified, notes) = match self.store.open_to_read() {
            Ok(store) => (store.verify().wait()?, store.stats().wait()?.recovery_notes),
            // Damage that keeps the store from opening is reported like any other.
            Err(error)
                if matches!(error.downcast_ref(), Some(sessiondb::Error::Corrupt { .. })) =>
            {
                let mut verified = Verified::default();
                verified.problems.push(error.to_string());
                (verified, Vec::new())
            }
            Err(error) => return Err(error),
        };
        drop(spinner);
        output.print(&verified, || describe_verified(&verified, &notes))?;
        ensure!(
            verified.problems.is_empty(),
            "the store is damaged; `sessiondb repair` salvages what is intact"
        );
        Ok(())
    }
}

fn describe_verified(verified: &Verified, recovery_notes: &[String]) -> String {
    let mut lines = verified.problems.clone();
    lines.extend(recovery_notes.iter().map(|note| format!("Note: opening {note}.")));
    if verified.problems.is_empty() {
        let files = count(verified.files, "file");
        let sessions = count(verified.sessions, "session");
        let events = count(verified.events, "event");
        lines.push(format!("The store is sound: checked {files}, {sessions} and {events}."));
    }
    lines.join("\n")
}

/// Copy a store, as it is now, into a new directory, and verify the copy
#[derive(Args)]
pub struct Backup {
    #[command(flatten)]
    store: StoreArg,

    /// Where the copy goes. It opens as a store
    new_dir: PathBuf,
}

impl Backup {
    pub fn run(self, output: Output) -> Result<()> {
        let store = self.store.open_to_read()?;
        let bar = progress_bar("Copying");
        let size_bytes = write_copy(&self.store.location, &self.new_dir, |disk| {
            store.backup_on(disk, |done, total| {
                bar.set_length(total);
                bar.set_position(done);
            })
        })?;
        bar.set_message("Verifying");
        let Verified { sessions, events, problems, .. } =
            self.store.memory.options().read_only().open(&self.new_dir)?.verify().wait()?;
        drop(bar);
        ensure!(
            problems.is_empty(),
            "the copy was made, but has the store's damage:\n{}",
            problems.join("\n")
        );
        output.print(&json!({"bytes": size_bytes, "sessions": sessions, "events": events}), || {
            format!(
                "Copied {} ({}) to {:?}.",
                count(sessions, "session"),
                bytes(size_bytes),
                self.new_dir
            )
        })
    }
}

/// Salvage all that is intact into a new directory, and say what was lost. The original is not changed
#[derive(Args)]
pub struct Repair {
    /// The damaged store's directory
    dir: PathBuf,

    /// Where the new store goes
    new_dir: PathBuf,
}

impl Repair {
    pub fn run(self, output: Output) -> Result<()> {
        ensure!(
            !sessiondb_net::is_url(&self.dir),
            "repair reads files, so it needs a directory that is not in use"
        );
        let spinner = spinner("Repairing");
        let original = OsDisk::new(&self.dir)?;
        let repaired =
            write_copy(&self.dir, &self.new_dir, |disk| sessiondb::repair_on(original, disk))?;
        drop(spinner);
        output.print(&repaired, || {
            let sessions = count(repaired.sessions, "session");
            let events = count(repaired.events, "event");
            let losses = if repaired.losses.is_empty() {
                "Nothing was lost.".into()
            } else {
                format!("Lost:\n  {}", repaired.losses.join("\n  "))
            };
            format!("Saved {sessions} with {events} to {:?}.\n{losses}", self.new_dir)
        })
    }
}

/// Has `write` make a copy of the store at `original`. If that fails, or the process is told to stop,
/// nothing of the copy is left.
fn write_copy<T>(
    original: &Path,
    new_dir: &Path,
    write: impl FnOnce(OsDisk) -> sessiondb::Result<T>,
) -> Result<T> {
    let output = OutputDir::new(new_dir)?;
    let mut signals = Signals::new(STOP_SIGNALS)?;
    let listening = signals.handle();
    let written = std::thread::scope(|scope| {
        scope.spawn(|| {
            if let Some(signal) = signals.forever().next() {
                output.abandon();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
        let written = write(output.disk());
        listening.close();
        written
    })?;
    // A signal that has had a handler is ignored once that is gone.
    for signal in STOP_SIGNALS {
        signal_hook::flag::register_conditional_default(signal, Arc::new(AtomicBool::new(true)))?;
    }
    output.keep(Some(original).filter(|original| !sessiondb_net::is_url(original)))?;
    Ok(written)
}
