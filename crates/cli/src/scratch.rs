//! A temporary folder that is removed even if the command is interrupted.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tempfile::TempDir;

pub struct Scratch {
    pub folder: TempDir,
    /// A signal sets this instead of ending the process. The command must then return, so that the
    /// folder is dropped.
    pub is_interrupted: Arc<AtomicBool>,
}

impl Scratch {
    /// Makes a folder in `dir`, with a name that starts with `prefix`.
    pub fn new(dir: &Path, prefix: &str) -> Result<Self> {
        let is_interrupted = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, is_interrupted.clone())?;
        }
        let folder = tempfile::Builder::new()
            .prefix(prefix)
            .tempdir_in(dir)
            .with_context(|| format!("cannot make a scratch folder in {dir:?}"))?;
        Ok(Self { folder, is_interrupted })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn check_not_interrupted(&self) -> Result<()> {
        ensure!(!self.is_interrupted.load(Relaxed), "interrupted");
        Ok(())
    }
}
