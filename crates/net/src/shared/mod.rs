//! A directory that shares itself.
//!
//! Whoever takes its seat runs the engine, and serves the others on a private socket. When a call
//! to the holder fails, the caller tries for the seat, and then makes the call again.

mod seat;

use std::{
    path::Path,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use arc_swap::ArcSwapOption;
use futures_util::future::join_all;
use seat::Seat;
pub(crate) use seat::SocketPath;
use sessiondb::{
    Error, Result, Store,
    disk::{Disk, OsDisk},
    op::{self, Backend, Effect, Pending, Reply, Request, Stamp},
};

use crate::{
    Connect,
    client::{self, Attempt, Endpoint, Link, Outgoing, Route, Waiting},
    process::{PerProcess, detached, offload},
};

pub(crate) struct Shared {
    disk: OsDisk,
    settings: Connect,
    member: PerProcess<Member>,
}

enum Role {
    Holder { store: Store, is_writable: bool },
    Guest(Link),
}

/// One process's part in the directory.
struct Member {
    disk: OsDisk,
    settings: Connect,
    role: ArcSwapOption<Role>,
    waiting: Arc<Waiting>,
    /// Held while the role changes.
    seat: Mutex<Option<Seat>>,
    is_closed: AtomicBool,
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
        let shared = Self { disk, settings, member: PerProcess::default() };
        shared.member().elect(false)?;
        Ok(shared)
    }

    fn member(&self) -> Arc<Member> {
        self.member.get(|| {
            let (role, waiting, seat, is_closed) = Default::default();
            Member {
                disk: self.disk.clone(),
                settings: self.settings.clone(),
                role,
                waiting,
                seat,
                is_closed,
            }
        })
    }
}

impl Member {
    /// Takes the seat if it is free, and becomes a guest if not.
    fn elect(self: &Arc<Self>, is_for_write: bool) -> Result<Arc<Role>> {
        let mut seat = self.seat.lock().expect("no holder panics");
        if self.is_closed.load(SeqCst) {
            return Err(Error::Closed);
        }
        if let Some(role) = self.role.load_full() {
            match &*role {
                Role::Holder { store, is_writable: false } if is_for_write => {
                    store.close().wait()?
                }
                _ => return Ok(role),
            }
        }
        self.role.store(None);
        let taken = seat.take().map_or_else(
            || Seat::take(&self.disk, Guests(Arc::downgrade(self))),
            |own| Ok(Some(own)),
        )?;
        let role = Arc::new(match taken {
            None => Role::Guest(Link::new(Endpoint::Directory(self.disk.path().into()))),
            Some(taken) => {
                let is_writable = is_for_write || !self.settings.is_reader;
                let store = self.open_engine(is_writable)?;
                *seat = Some(taken);
                Role::Holder { store, is_writable }
            }
        });
        self.role.store(Some(role.clone()));
        Ok(role)
    }

    fn open_engine(&self, is_writable: bool) -> Result<Store> {
        let options = self.settings.options.clone();
        let options = if is_writable { options } else { options.read_only() };
        // A holder that has just died may lose its seat a moment before it loses the engine's lock.
        for _ in 0..20 {
            match options.clone().open_on(self.disk.clone()) {
                Err(Error::Locked { .. }) => {
                    std::thread::sleep(std::time::Duration::from_millis(10))
                }
                opened => return opened,
            }
        }
        options.open_on(self.disk.clone())
    }

    fn held(self: &Arc<Self>, is_for_write: bool) -> Result<Store> {
        match &*self.elect(is_for_write)? {
            Role::Holder { store, .. } => Ok(store.clone()),
            Role::Guest(_) => Err(Error::Closed),
        }
    }

    /// The engine, if this process runs it and it will stay as it is.
    fn engine(&self) -> Option<Arc<dyn Backend>> {
        match self.role.load().as_deref() {
            Some(Role::Holder { store, is_writable: true }) => Some(store.backend()),
            _ => None,
        }
    }

    fn start(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        match (&request, self.engine()) {
            (Request::Close(_), _) => {
                detached(offload(true, move || self.close().map(Reply::Close)))
            }
            (_, Some(engine)) => engine.call(request, stamp),
            (_, None) => client::start(self, Outgoing::new(request, stamp)),
        }
    }

    fn close(&self) -> Result<()> {
        let mut seat = self.seat.lock().expect("no holder panics");
        self.is_closed.store(true, SeqCst);
        let closed = match self.role.swap(None).as_deref() {
            Some(Role::Holder { store, .. }) => store.close().wait(),
            _ => Ok(()),
        };
        *seat = None;
        closed
    }
}

impl Route for Member {
    fn settings(&self) -> &Connect {
        &self.settings
    }

    fn waiting(&self) -> &Arc<Waiting> {
        &self.waiting
    }

    async fn attempt(self: &Arc<Self>, calls: &[Outgoing]) -> Vec<Attempt> {
        let is_write = calls[0].request.access().effect != Effect::Read;
        let is_fit = |role: &Arc<Role>| {
            !(is_write && matches!(**role, Role::Holder { is_writable: false, .. }))
        };
        let (member, known) = (self.clone(), self.role.load_full().filter(is_fit));
        let role =
            offload(known.is_none(), move || known.map_or_else(|| member.elect(is_write), Ok));
        let role = match role.await {
            Ok(role) => role,
            Err(error) => return vec![Attempt::Blocked(error); calls.len()],
        };
        match &*role {
            Role::Holder { store, .. } => {
                let replies = calls
                    .iter()
                    .map(|call| store.backend().call(call.request.clone(), call.stamp()));
                join_all(replies).await.into_iter().map(Attempt::from).collect()
            }
            Role::Guest(link) => {
                let attempts = link.attempt(calls).await;
                if !attempts.iter().all(Attempt::is_done) {
                    self.role.compare_and_swap(&Some(role), None);
                }
                attempts
            }
        }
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

/// Serves the other processes.
struct Guests(Weak<Member>);

impl Backend for Guests {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        Box::pin(async move {
            let member = self.0.upgrade().ok_or(Error::Closed)?;
            let (effect, known) = (request.access().effect, member.engine());
            let is_buffered = member.settings.options.is_buffered();
            let engine = offload(known.is_none(), move || match known {
                Some(engine) => Ok(engine),
                None => {
                    let store = member.held(effect != Effect::Read)?;
                    // A holder that only reads expires nothing, and its guests must not see what is overdue.
                    let is_overdue = !store.call(op::Expired {}).wait()?.is_empty();
                    Ok(if is_overdue { member.held(true)? } else { store }.backend())
                }
            });
            let engine = engine.await?;
            let reply = engine.clone().call(request, stamp).await?;
            if is_buffered && effect == Effect::Write {
                let flushed = engine.call(op::Flush {}.into(), Stamp::default()).await;
                flushed.map_err(|error| Error::OutcomeUnknown(error.to_string()))?;
            }
            Ok(reply)
        })
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        pollster::block_on(detached(Arc::new(Self(self.0.clone())).call(request, stamp)))
    }
}
