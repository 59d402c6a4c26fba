//! Replicas, on real NATS servers.

#![allow(clippy::unwrap_used)]

mod behaviour;
mod changes;
mod faults;
mod logins;
mod membership;
mod rig;
#[path = "../../../net/tests/net/suite.rs"]
mod suite;
mod threads;

use std::{
    ops::Deref,
    sync::{Mutex, MutexGuard},
};

use rig::Rig;
use sessiondb::{Result, SessionKey, Store};
use sessiondb_replica::Settings;
use tokio::runtime::Runtime;

fn key(id: &str) -> SessionKey {
    SessionKey::new("app", "user", id)
}

/// Lets one test run at a time. The time-outs under test are real, and two clusters would slow each
/// other enough to hit them.
fn lock_machine() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    MACHINE.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// NATS servers, for nodes that run in this process.
struct Nats {
    runtime: Runtime,
    rig: Rig,
    _machine: MutexGuard<'static, ()>,
}

impl Nats {
    fn start() -> Self {
        let _machine = lock_machine();
        Self { runtime: Runtime::new().unwrap(), rig: Rig::start(), _machine }
    }

    /// Starts a node in the directory with this name, with the default settings after `change`.
    fn join(&self, dir: &str, change: impl FnOnce(&mut Settings)) -> Result<Store> {
        let mut settings = Settings::default();
        change(&mut settings);
        self.runtime.block_on(sessiondb_replica::join(
            &self.path(dir),
            &self.urls,
            self.login(),
            settings,
        ))
    }

    /// Starts a node with the default settings.
    fn member(&self, dir: &str) -> Store {
        self.join(dir, |_| ()).unwrap()
    }
}

impl Deref for Nats {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}
