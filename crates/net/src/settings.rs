//! The settings of an open store. The methods of [`Connect`](crate::Connect) set and explain them.

use std::{path::PathBuf, time::Duration};

use sessiondb::Options;

#[derive(Clone)]
pub(crate) struct Settings {
    /// The engine's settings, for whenever this process holds the directory.
    pub options: Options,
    /// Whether this process leaves the holder lock alone until its first write.
    pub is_reader: bool,
    pub token: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub is_batching: bool,
    /// How long a call that keeps failing is retried.
    pub patience: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            options: Options::new(),
            is_reader: false,
            token: std::env::var("SESSIONDB_TOKEN").ok(),
            ca_file: std::env::var_os("SESSIONDB_CA_FILE").map(Into::into),
            is_batching: true,
            patience: Duration::from_secs(20),
        }
    }
}
