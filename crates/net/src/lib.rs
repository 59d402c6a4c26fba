//! sessiondb for many processes and many hosts.
//!
//! [`open`] takes a directory or a URL, and gives the same [`Store`] as the embedded engine does.
//!
//! ```
//! # let dir = tempfile::tempdir().unwrap();
//! // Any number of processes can do this at once.
//! let store = sessiondb_net::open(dir.path())?;
//! assert!(store.apps().wait()?.is_empty());
//! # Ok::<(), sessiondb::Error>(())
//! ```

mod client;
mod place;
mod process;
pub mod server;
mod shared;
mod wire;

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    time::Duration,
};

#[doc(hidden)]
pub use process::runtime;
#[doc(hidden)]
pub use sessiondb::{transport::{check_directory}};
use sessiondb::{Durability, Options, Result, Store};

/// Opens a directory that other processes may have open too, or connects to a server.
///
/// A location that starts with `http://` or `https://` is one URL, or several with commas between.
pub fn open(location: impl AsRef<OsStr>) -> Result<Store> {
    Connect::new().open(location)
}

/// Whether [`open`] takes a location for a server's, and not for a directory.
pub fn is_url(location: impl AsRef<OsStr>) -> bool {
    location
        .as_ref()
        .to_str()
        .is_some_and(|text| text.starts_with("http://") || text.starts_with("https://"))
}

/// The settings of [`open`].
#[derive(Clone)]
#[must_use]
pub struct Connect {
    options: Options,
    is_reader: bool,
    token: Option<String>,
    ca_file: Option<PathBuf>,
    is_batching: bool,
    patience: Duration,
}

impl Default for Connect {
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

impl Connect {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The engine's settings, for whenever this process holds the directory. It replaces what the next
    /// two methods have set.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// When this process's writes are acknowledged, while it holds the directory. The writes that it
    /// takes from other processes are always synced first.
    pub fn durability(self, durability: Durability) -> Self {
        Self { options: self.options.durability(durability), ..self }
    }

    /// Whether to create the store if the directory has none. The default is to create it.
    pub fn create(self, create: bool) -> Self {
        Self { options: self.options.create(create), ..self }
    }

    /// Opens a store that exists, to look at it. Until its own first write it changes no file, and
    /// never keeps the directory from another process, even while it is suspended.
    pub fn reader(self) -> Self {
        Self { is_reader: true, ..self.create(false) }
    }

    /// The server's bearer token. The default is `$SESSIONDB_TOKEN`.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// A PEM file of the certificates to trust, in place of the system's. The default is
    /// `$SESSIONDB_CA_FILE`.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }

    /// Whether concurrent appends share requests. The default is that they do.
    pub fn batching(self, is_batching: bool) -> Self {
        Self { is_batching, ..self }
    }

    /// How long a call is tried again while nobody serves it. The default is 20 seconds.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// See [`open`].
    pub fn open(self, location: impl AsRef<OsStr>) -> Result<Store> {
        let location = location.as_ref();
        if is_url(location) {
            return Ok(Store::from_backend(client::Remote::new(
                &location.to_string_lossy(),
                self,
            )?));
        }
        check_directory(Path::new(location))?;
        Ok(Store::from_backend(shared::Shared::open(Path::new(location), self)?))
    }
}
