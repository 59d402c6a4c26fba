//! One process's part in a shared directory.

use std::{
    io::ErrorKind,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;
use futures_util::future::join_all;
use sessiondb::{Error, Result, Store, transport::{Backend, Effect, Reply, Request, Stamp}, op::{Pending}};

use super::{guests::Guests, purging, seat::Seat};
use crate::{
    Connect,
    client::{self, Attempt, Endpoint, Link, Outgoing, Route, Waiting},
    place::Place,
    process::{detached, offload},
};

/// A holder that has just died may lose its seat a moment before it loses the engine's lock.
const LOCK_PAUSE: Duration = Duration::from_millis(10);
const LOCK_PAUSES: usize = 20;
/// How often a viewer that follows a session looks whether a writer has come.
const VIEWER_PAUSE: Duration = Duration::from_millis(100);

enum Role {
    /// It runs the engine.
    Holder(Store),
    /// It reads the files of a store that has no holder, until one comes.
    Viewer(Store),
    /// It calls the holder. If it has not tried for the seat, it may have no right to write.
    Guest { link: Link, may_write: bool },
}

impl Role {
    fn may_write(&self) -> bool {
        match self {
            Self::Holder(_) => true,
            Self::Viewer(_) => false,
            Self::Guest { may_write, .. } => *may_write,
        }
    }
}

pub(super) struct Member {
    place: Place,
    pub settings: Connect,
    role: ArcSwapOption<Role>,
    waiting: Arc<Waiting>,
    /// Held while the role changes.
    seat: Mutex<Option<Seat>>,
    is_closed: AtomicBool,
}

impl Member {
    pub fn new(place: Place, settings: Connect) -> Self {
        let (role, waiting, seat, is_closed) = Default::default();
        Self { place, settings, role, waiting, seat, is_closed }
    }

    /// Takes a first role.
    pub fn join(self: &Arc<Self>) -> Result<()> {
        self.elect(false)?;
        purging::start(self);
        Ok(())
    }

    /// The present role, or a new one if there is none that will do.
    fn elect(self: &Arc<Self>, is_for_write: bool) -> Result<Arc<Role>> {
        let mut seat = self.seat.lock().expect("no holder panics");
        if self.is_closed.load(SeqCst) {
            return Err(Error::Closed);
        }
        if let Some(role) = self.role_for(is_for_write) {
            return Ok(role);
        }
        self.role.store(None);
        self.place.check()?;
        let role = Arc::new(match self.settings.is_reader && !is_for_write {
            true => self.look_on()?,
            false => match self.try_for_seat(&mut seat) {
                Err(Error::Io { cause, .. })
                    if cause.kind() == ErrorKind::ReadOnlyFilesystem && !is_for_write =>
                {
                    self.look_on()?
                }
                role => role?,
            },
        });
        // In a new store, the seat's file did not exist at the first check.
        self.place.check()?;
        self.role.store(Some(role.clone()));
        Ok(role)
    }

    fn role_for(&self, is_for_write: bool) -> Option<Arc<Role>> {
        self.role.load_full().filter(|role| role.may_write() || !is_for_write)
    }

    fn try_for_seat(self: &Arc<Self>, seat: &mut Option<Seat>) -> Result<Role> {
        let Some(taken) = Seat::take(&self.place, Guests(Arc::downgrade(self)))? else {
            return Ok(Role::Guest { link: self.link(), may_write: true });
        };
        let open = || self.settings.options.clone().open_on(self.place.disk.clone());
        let store = outwait_lock(open)?;
        *seat = Some(taken);
        Ok(Role::Holder(store))
    }

    fn look_on(&self) -> Result<Role> {
        outwait_lock(|| {
            if Seat::is_taken(&self.place)? {
                return Ok(Role::Guest { link: self.link(), may_write: false });
            }
            let options = self.settings.options.clone().read_only();
            options.open_on(self.place.disk.clone()).map(Role::Viewer)
        })
    }

    fn link(&self) -> Link {
        Link::new(Endpoint::Directory(self.place.clone()))
    }

    /// The engine, if this process runs it.
    pub fn engine(&self) -> Option<Arc<dyn Backend>> {
        match self.role.load().as_deref() {
            Some(Role::Holder(store)) => Some(store.backend()),
            _ => None,
        }
    }

    /// As [`Member::engine`], after waiting for one that is being opened.
    pub fn opened_engine(&self) -> Option<Arc<dyn Backend>> {
        let _no_election = self.seat.lock().expect("no holder panics");
        self.engine()
    }

    pub fn start(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        match (&request, self.engine()) {
            (Request::Close(_), _) => {
                detached(offload(true, move || self.close().map(Reply::Close)))
            }
            (_, Some(engine)) => engine.call(request, stamp),
            (_, None) => client::start(self, Outgoing::new(request, stamp)),
        }
    }

    pub fn close(&self) -> Result<()> {
        let mut seat = self.seat.lock().expect("no holder panics");
        self.is_closed.store(true, SeqCst);
        // The role stays meanwhile, so that guests are served while the engine finishes a compaction.
        let closed = match self.role.load_full().as_deref() {
            Some(Role::Holder(store) | Role::Viewer(store)) => store.close().wait(),
            _ => Ok(()),
        };
        self.role.store(None);
        *seat = None;
        closed
    }
}

fn outwait_lock<T>(open: impl Fn() -> Result<T>) -> Result<T> {
    for _ in 0..LOCK_PAUSES {
        match open() {
            Err(Error::Locked { .. }) => std::thread::sleep(LOCK_PAUSE),
            opened => return opened,
        }
    }
    open()
}

impl Route for Member {
    fn settings(&self) -> &Connect {
        &self.settings
    }

    fn waiting(&self) -> &Arc<Waiting> {
        &self.waiting
    }

    async fn attempt(self: &Arc<Self>, calls: &[Outgoing]) -> Vec<Attempt> {
        let request = &calls[0].request;
        let is_write =
            request.access().effect != Effect::Read || matches!(request, Request::Ready(_));
        let (member, known) = (self.clone(), self.role_for(is_write));
        let role =
            offload(known.is_none(), move || known.map_or_else(|| member.elect(is_write), Ok));
        let role = match role.await {
            Ok(role) => role,
            Err(error) => return vec![Attempt::Blocked(error); calls.len()],
        };
        let attempts = match &*role {
            Role::Holder(store) => {
                let replies = calls
                    .iter()
                    .map(|call| store.backend().call(call.request.clone(), call.stamp()));
                return join_all(replies).await.into_iter().map(Attempt::from).collect();
            }
            Role::Viewer(store) => vec![view(store, request).await],
            Role::Guest { link, .. } => link.attempt(calls).await,
        };
        if !attempts.iter().all(Attempt::is_done) {
            self.role.compare_and_swap(&Some(role), None);
        }
        attempts
    }
}

async fn view(store: &Store, request: &Request) -> Attempt {
    if matches!(request, Request::Watch(_)) {
        // Nothing changes until a writer comes, which the follower's next read finds out.
        tokio::time::sleep(VIEWER_PAUSE).await;
        return Attempt::Done(Ok(Reply::Watch(())));
    }
    match store.backend().call(request.clone(), Stamp::default()).await {
        Err(error @ Error::Locked { .. }) => Attempt::Refused(error),
        reply => reply.into(),
    }
}
