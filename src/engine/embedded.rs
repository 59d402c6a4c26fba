//! The engine as a [`Backend`], for async and blocking callers.

use std::{
    path::Path,
    sync::{Arc, Weak},
};

use super::{
    Options,
    background::{self, on_another_thread},
    large_puts::{self, IsCancelled},
    long_replies,
    parts::{Engine, warn_on_failure},
    routes::{self, Route},
};
use crate::{
    Error, Result,
    files::{Dir, tree::Reach},
    operations::{Backend, Effect, Pending, Reply, ReplyInParts, Request, Stamp},
};

const MOST_RETRIES_OF_A_PUT: usize = 3;

/// The callers' handle on an engine. The engine closes when this is dropped.
pub(crate) struct Embedded(Arc<Engine>);

/// How the search index reads the store that owns it.
struct IndexBackend(Weak<Engine>);

impl Backend for IndexBackend {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        Box::pin(async move { self.call_blocking(request, stamp) })
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        serve_blocking(&*self.0.upgrade().ok_or(Error::Closed)?, request, stamp, &|| false)
    }
}

impl Embedded {
    /// Gives an engine its search index, if its options name one.
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        if let Some(open) = engine.options.open_search_index {
            let backend = Arc::new(IndexBackend(Arc::downgrade(&engine)));
            engine.search.index.get_or_init(|| open(backend, engine.search.files.clone()));
        }
        Self(engine)
    }

    pub fn open(dir: Dir, options: Options) -> Result<Self> {
        let embedded = Self::new(Engine::open(dir, options)?);
        let engine = &embedded.0;
        if !engine.options.read_only {
            // None of these may keep a store on a full disk from being read.
            warn_on_failure("starting the log", engine.resume());
            warn_on_failure("the migration to format 2", engine.migrate());
            // What expired while the store was closed is gone before anybody can read it.
            warn_on_failure("expiry", engine.expire_all());
            warn_on_failure("compaction", engine.compactions.run_after_opening());
            background::start_threads(engine)?;
        }
        Ok(embedded)
    }

    async fn serve(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        match routes::route(&self.0, request, stamp, Reach::Memory)? {
            Route::Done(reply) => Ok(reply),
            Route::Commit(command) => self.0.writer.submit(command).await,
            Route::LargePut(put) => {
                let store = move |engine: &Engine, is_cancelled: IsCancelled<'_>| {
                    large_puts::store(engine, put, stamp, is_cancelled)
                };
                write_on_another_thread(&self.0, store).await
            }
            Route::Watch(woken, reply) => woken.await.or(Ok(())).map(|()| reply),
            Route::Slow(work) => on_another_thread(&self.0, |engine| work(engine)).await,
        }
    }

    /// A copy of a write that may have to be tried again after a compaction. Nothing is copied while
    /// the disk has plenty of room.
    fn copy_for_full_disk(&self, request: &Request) -> Option<Request> {
        let Engine { options, space, .. } = &*self.0;
        let may_wait = !options.is_driven && !options.is_replica;
        let may_lack_space = !space.was_roomy() && request.access().effect == Effect::Write;
        (may_wait && may_lack_space).then(|| request.clone())
    }
}

/// Does a slow write for an async caller, and lets it see whether that caller has gone.
async fn write_on_another_thread(
    engine: &Arc<Engine>,
    write: impl FnOnce(&Engine, IsCancelled<'_>) -> Result<Reply> + Send + 'static,
) -> Result<Reply> {
    let caller = Arc::new(());
    let waiting = Arc::downgrade(&caller);
    on_another_thread(engine, move |engine| write(engine, &|| waiting.strong_count() == 0)).await
}

fn serve_blocking(
    engine: &Engine,
    request: Request,
    stamp: Stamp,
    is_cancelled: IsCancelled<'_>,
) -> Result<Reply> {
    match routes::route(engine, request, stamp, Reach::Disk)? {
        Route::Done(reply) => Ok(reply),
        Route::Commit(command) => engine.writer.submit_blocking(command),
        Route::LargePut(put) => large_puts::store(engine, put, stamp, is_cancelled),
        Route::Watch(woken, reply) => pollster::block_on(woken).or(Ok(())).map(|()| reply),
        Route::Slow(work) => work(engine),
    }
}

/// A write that is refused for lack of space may only have come faster than compaction. So it
/// waits for that, and is refused for good once no compaction is left to run.
fn write_after_compacting(
    engine: &Engine,
    request: &Request,
    stamp: Stamp,
    is_cancelled: IsCancelled<'_>,
) -> Result<Reply> {
    let compactions = &engine.compactions;
    // The parts of a large put that is refused make a compaction due by themselves.
    let mut retries =
        0..if matches!(request, Request::Put(_)) { MOST_RETRIES_OF_A_PUT } else { usize::MAX };
    loop {
        let finished_before = compactions.finished_count();
        let reply = serve_blocking(engine, request.clone(), stamp, is_cancelled);
        if !reply.as_ref().is_err_and(Error::is_lack_of_space)
            || compactions.pause().has_failed
            || retries.next().is_none()
        {
            return reply;
        }
        warn_on_failure("compaction", compactions.run_if_due().map(drop));
        if compactions.finished_count() == finished_before || is_cancelled() {
            return reply;
        }
    }
}

impl Backend for Embedded {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        Box::pin(async move {
            let copy = self.copy_for_full_disk(&request);
            match (self.serve(request, stamp).await, copy) {
                (Err(error), Some(copy)) if error.is_lack_of_space() => {
                    let write = move |engine: &Engine, is_cancelled: IsCancelled<'_>| {
                        write_after_compacting(engine, &copy, stamp, is_cancelled)
                    };
                    write_on_another_thread(&self.0, write).await
                }
                (reply, _) => reply,
            }
        })
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        let copy = self.copy_for_full_disk(&request);
        match (serve_blocking(&self.0, request, stamp, &|| false), copy) {
            (Err(error), Some(copy)) if error.is_lack_of_space() => {
                write_after_compacting(&self.0, &copy, stamp, &|| false)
            }
            (reply, _) => reply,
        }
    }

    fn read_in_parts(self: Arc<Self>, request: Request) -> Pending<ReplyInParts> {
        Box::pin(async move {
            let engine = &self.0;
            engine.check_process()?;
            let reply = match request {
                Request::Get(get) => long_replies::get(engine, get).await,
                Request::List(list) => long_replies::list(engine, list).await,
                never_long => {
                    return self.serve(never_long, Stamp::default()).await.map(Into::into);
                }
            };
            engine.dir.confirm_read(reply)
        })
    }

    #[cfg(feature = "transport")]
    fn runs_engine(&self) -> bool {
        true
    }

    fn directory(&self) -> Option<&Path> {
        // A disk in memory has a label for a path.
        Some(self.0.dir.path()).filter(|path| path.is_absolute())
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        if self.0.check_process().is_err() {
            // In a forked child, the engine belongs to the parent, and must not be closed or freed.
            std::mem::forget(self.0.clone());
        } else if let Err(error) = self.0.close() {
            tracing::error!(%error, "the store did not close cleanly");
        }
    }
}
