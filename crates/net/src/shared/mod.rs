//! A directory that shares itself.
//!
//! Whoever takes its seat runs the engine, and serves the others on a private socket. When a call
//! to the holder fails, the caller tries for the seat, and then makes the call again. A process that
//! only reads never takes the seat: while there is no holder, it reads the files by itself.

mod guests;
mod member;
mod purging;
mod seat;

use std::{path::Path, sync::Arc};

use member::Member;
use sessiondb::{Error, Result, disk::{Disk, OsDisk}, transport::{Backend, Reply, Request, Stamp}, op::{Pending}};

use crate::{Connect, place::Place, process::PerProcess};

pub(crate) struct Shared {
    place: Place,
    settings: Connect,
    member: PerProcess<Member>,
}

impl Shared {
    pub fn open(dir: &Path, settings: Connect) -> Result<Self> {
        let disk = OsDisk::new(dir)?;
        let has_store =
            disk.list().map_err(Error::io("list", dir))?.iter().any(|name| name.ends_with(".sdb"));
        match (has_store, settings.options.creates()) {
            (true, _) => {}
            (false, true) => disk.create_dir().map_err(Error::io("create", dir))?,
            (false, false) => return Err(Error::NotFound(format!("a store in {:?}", disk.path()))),
        }
        let shared = Self { place: Place::new(disk), settings, member: PerProcess::default() };
        shared.member().join()?;
        Ok(shared)
    }

    fn member(&self) -> Arc<Member> {
        self.member.get(|| Member::new(self.place.reopened(), self.settings.clone()))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.member.peek().map(|member| member.close()) {
            tracing::error!(%error, "the store did not close cleanly");
        }
    }
}

impl Backend for Shared {
    fn runs_engine(&self) -> bool {
        self.member().engine().is_some()
    }

    fn directory(&self) -> Option<&Path> {
        Some(self.place.path())
    }

    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        let reply = self.member().start(request, stamp);
        // A call that is under way keeps the store open.
        Box::pin(async move { (reply.await, self).0 })
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        let member = self.member();
        match (&request, member.engine()) {
            (Request::Close(_), _) => member.close().map(Reply::Close),
            (_, Some(engine)) => engine.call_blocking(request, stamp),
            (_, None) => pollster::block_on(member.start(request, stamp)),
        }
    }
}
