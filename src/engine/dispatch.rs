//! Routes each request to the part of the engine that serves it, for async and blocking callers.

use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::oneshot;

use super::{Committer, Engine, background::warn, queue::Job};
use crate::{
    Error, Result,
    command::Command,
    compaction::Depth,
    op::{Effect, Reply, Request, Stamp, Watch},
};

/// An async list of more sessions than this goes to another thread.
const QUICK_SESSIONS: usize = 256;

pub(super) type Work = Box<dyn FnOnce(&Engine) -> Result<Reply> + Send>;

/// How a request is served.
pub(super) enum Route {
    Done(Reply),
    Commit(Command),
    /// Work that may wait for the disk, or take long.
    Slow(Work),
    Watch(oneshot::Receiver<()>),
}

fn slow<T: 'static>(
    wrap: fn(T) -> Reply,
    work: impl FnOnce(&Engine) -> Result<T> + Send + 'static,
) -> Route {
    Route::Slow(Box::new(move |engine| engine.confirm(work(engine)).map(wrap)))
}

impl Engine {
    pub(super) fn route(&self, request: Request, stamp: Stamp) -> Result<Route> {
        self.check_process()?;
        // These two go on when a writer has come to a store that is read-only.
        let request = match request {
            Request::Close(_) => {
                return Ok(Route::Slow(Box::new(|engine| engine.close().map(Reply::Close))));
            }
            Request::ReadBackup(read) => {
                let read = |engine: &Self| engine.read_backup(read).map(Reply::ReadBackup);
                return Ok(Route::Slow(Box::new(read)));
            }
            other => other,
        };
        self.confirm(self.route_open(request, stamp))
    }

    fn route_open(&self, request: Request, stamp: Stamp) -> Result<Route> {
        let request = match Command::prepare(request, stamp, || self.now())? {
            Ok(command) => return self.check_writable().map(|()| Route::Commit(command)),
            Err(request) => request,
        };
        Ok(match request {
            Request::Get(get) => match self.reading(&get.key)? {
                None => Route::Done(Reply::Get(None)),
                Some(found) if found.is_quick(&get) => {
                    Route::Done(Reply::Get(Some(found.get(&get)?)))
                }
                Some(found) => slow(Reply::Get, move |_| found.get(&get).map(Some)),
            },
            Request::List(list) => {
                let count =
                    self.read()?.projections.session_count_of(&list.app, list.user.as_deref());
                if list.limit.unwrap_or(usize::MAX).min(count as usize) <= QUICK_SESSIONS {
                    Route::Done(Reply::List(self.list(&list)?))
                } else {
                    slow(Reply::List, move |engine| engine.list(&list))
                }
            }
            Request::SharedState(of) => {
                let state = self.read()?.projections.shared_state(&of.app, of.user.as_deref());
                Route::Done(Reply::SharedState(state))
            }
            Request::Find(find) => {
                let run = move |engine: &Self| Ok(engine.read()?.projections.find(&find.id));
                let is_quick = self.read()?.projections.finds_quickly();
                if is_quick { Route::Done(Reply::Find(run(self)?)) } else { slow(Reply::Find, run) }
            }
            Request::Apps(_) => Route::Done(Reply::Apps(self.names(None)?)),
            Request::Users(of) => slow(Reply::Users, move |engine| engine.names(Some(&of.app))),
            Request::Watch(watch) => self.watch(watch)?,
            Request::Compact(_) => slow(Reply::Compact, |engine| engine.compact(Depth::Full)),
            Request::Purge(_) => slow(Reply::Purge, |engine| engine.compact(Depth::Purge)),
            Request::Verify(_) => slow(Reply::Verify, Self::verify),
            Request::GetStats(_) => slow(Reply::GetStats, Self::stats),
            Request::Expired(_) => Route::Done(Reply::Expired(self.expired()?)),
            Request::Ready(_) => Route::Done(Reply::Ready(self.check_ready()?)),
            write => unreachable!("{write:?} is a command"),
        })
    }

    pub(super) fn serve_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        match self.route(request, stamp)? {
            Route::Done(reply) => Ok(reply),
            Route::Commit(command) => self.commit_blocking(command),
            Route::Watch(woken) => pollster::block_on(woken).or(Ok(())).map(Reply::Watch),
            Route::Slow(work) => work(self),
        }
    }

    /// What to do if a write is refused for lack of space. It may only have come faster than
    /// compaction, so it waits for that, and is refused for good once none is left to run.
    pub(super) fn second_attempt(&self, request: &Request, stamp: Stamp) -> Option<Work> {
        let may_wait = !self.options.is_driven && !self.options.is_replica;
        if self.room.was_roomy() || !may_wait || request.access().effect != Effect::Write {
            return None;
        }
        let request = request.clone();
        Some(Box::new(move |engine| {
            loop {
                let compaction_count = engine.counters.compactions.load(Relaxed);
                let reply = engine.serve_blocking(request.clone(), stamp);
                if !reply.as_ref().is_err_and(Error::is_lack_of_space) {
                    return reply;
                }
                // Taking the lock waits for a compaction that is running.
                let has_failed = engine.compactor.lock().has_failed;
                if !has_failed {
                    warn("compaction", engine.compact_if_due().map(drop));
                }
                if has_failed || engine.counters.compactions.load(Relaxed) == compaction_count {
                    return reply;
                }
            }
        }))
    }

    fn watch(&self, Watch { key, version }: Watch) -> Result<Route> {
        // Holding the read lock keeps a change from falling between the look and the listing.
        let live = self.read()?;
        let present = live.projections.session(&key).map(|stored| stored.facts.head.version);
        let is_unchanged = present == Some(version);
        Ok(if is_unchanged {
            Route::Watch(self.watchers.add(key))
        } else {
            Route::Done(Reply::Watch(()))
        })
    }

    pub(super) async fn enqueue(&self, command: Command) -> Result<Reply> {
        self.queue.push(command).await?.await.unwrap_or_else(|_| Err(abandoned()))
    }

    /// Commits whatever is queued, as one group.
    pub(super) fn commit_queued(&self) {
        if let Some(committer) = &mut *self.committer.lock() {
            committer.gather(self, None);
        }
    }

    pub(super) fn tick(&self) {
        if let Some(committer) = &mut *self.committer.lock() {
            committer.tick(self);
        }
    }

    /// Commits the engine's own commands on this thread.
    pub(super) fn commit_now(&self, commands: Vec<Command>) -> Result<()> {
        self.commit_with(self.committer.lock().as_mut().ok_or(Error::Closed)?, commands)
    }

    /// As [`Engine::commit_now`], for a caller that holds the committer.
    pub(super) fn commit_with(
        &self,
        committer: &mut Committer,
        commands: Vec<Command>,
    ) -> Result<()> {
        let (jobs, receivers): (Vec<_>, Vec<_>) = commands.into_iter().map(Job::new).unzip();
        committer.commit(self, jobs);
        receivers.into_iter().try_for_each(|receiver| received(receiver).map(drop))
    }

    /// A caller that finds the committer idle commits for itself, which saves two thread wake-ups.
    fn commit_blocking(&self, command: Command) -> Result<Reply> {
        let mut idle = self.committer.try_lock().filter(|_| self.queue.is_idle());
        let Some(committer): Option<&mut Committer> =
            idle.as_mut().and_then(|guard| guard.as_mut())
        else {
            drop(idle);
            return pollster::block_on(self.enqueue(command));
        };
        let (job, receiver) = Job::new(command);
        committer.gather(self, Some(job));
        received(receiver)
    }
}

fn received(mut receiver: oneshot::Receiver<Result<Reply>>) -> Result<Reply> {
    receiver.try_recv().unwrap_or_else(|_| Err(abandoned()))
}

fn abandoned() -> Error {
    Error::OutcomeUnknown("the store stopped while it was working".into())
}
