//! Opens a store by its directory or its URL.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    time::Duration,
};

use sessiondb::{Durability, Options, Result, Store, transport::check_directory};

use crate::{
    client::{RemoteBackend, is_url},
    settings::Settings,
    shared::DirectoryBackend,
};

/// Opens a directory that other processes may have open too, or connects to a server.
///
/// A location that starts with `http://` or `https://` is one URL, or several with commas between.
pub fn open(location: impl AsRef<OsStr>) -> Result<Store> {
    Connect::new().open(location)
}

/// The settings of [`open`].
#[derive(Clone, Default)]
#[must_use]
pub struct Connect {
    settings: Settings,
}

impl Connect {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The engine's settings, for whenever this process holds the directory. They replace what
    /// [`durability`](Self::durability) and [`create`](Self::create) have set.
    pub fn options(mut self, options: Options) -> Self {
        self.settings.options = options;
        self
    }

    /// When this process's writes are acknowledged, while it holds the directory. The writes that it
    /// takes from other processes are always synced first.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.settings.options = self.settings.options.durability(durability);
        self
    }

    /// Whether to create the store if the directory has none. The default is to create it.
    pub fn create(mut self, create: bool) -> Self {
        self.settings.options = self.settings.options.create(create);
        self
    }

    /// Opens a store that exists, to look at it. Until its own first write it changes no file, and
    /// never keeps the directory from another process, even while it is suspended.
    pub fn reader(mut self) -> Self {
        self.settings.is_reader = true;
        self.create(false)
    }

    /// The server's bearer token. The default is `$SESSIONDB_TOKEN`.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.settings.token = Some(token.into());
        self
    }

    /// A PEM file of the certificates to trust, in place of the system's. The default is
    /// `$SESSIONDB_CA_FILE`.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.ca_file = Some(path.into());
        self
    }

    /// Whether concurrent calls share one connection, and appends are sent together. The default is
    /// that they do. Otherwise each call has an HTTP request of its own.
    pub fn batching(mut self, is_batching: bool) -> Self {
        self.settings.is_batching = is_batching;
        self
    }

    /// How long a call is retried while no server answers it. The default is 20 seconds.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    /// See [`open`].
    pub fn open(self, location: impl AsRef<OsStr>) -> Result<Store> {
        let location = location.as_ref();
        if is_url(location) {
            let backend = RemoteBackend::new(&location.to_string_lossy(), self.settings)?;
            return Ok(Store::from_backend(backend));
        }
        let dir = Path::new(location);
        check_directory(dir)?;
        Ok(Store::from_backend(DirectoryBackend::open(dir, self.settings)?))
    }
}
