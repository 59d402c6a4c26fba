//! The engine as a [`Backend`]: it opens with the first caller's hold, and closes with the last.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Engine, Options, background::warn, dispatch::Route};
use crate::{
    Error, Result,
    files::Dir,
    op::{Backend, Pending, Reply, Request, Stamp},
};

/// The callers' hold on an engine. The engine closes when the last of them lets go.
pub(crate) struct Embedded(pub(super) Arc<Engine>);

impl Embedded {
    pub fn open(dir: Dir, options: Options) -> Result<Self> {
        let embedded = Self(Engine::open(dir, options)?);
        let engine = &embedded.0;
        if !engine.options.read_only {
            // None of these may keep a store on a full disk from being read.
            warn("starting the log", engine.resume());
            // What expired while the store was closed is gone before anybody can read it.
            warn("expiry", engine.expire_all());
            warn("compaction", engine.compact_if_overdue());
            engine.start_threads()?;
        }
        Ok(embedded)
    }

    async fn serve(&self, route: Route) -> Result<Reply> {
        match route {
            Route::Done(reply) => Ok(reply),
            Route::Commit(command) => self.0.enqueue(command).await,
            Route::Watch(woken) => woken.await.or(Ok(())).map(Reply::Watch),
            Route::Slow(work) => {
                let (engine, (sender, receiver)) = (self.0.clone(), oneshot::channel());
                let run = move || drop(sender.send(work(&engine)));
                match tokio::runtime::Handle::try_current() {
                    Ok(runtime) => drop(runtime.spawn_blocking(run)),
                    Err(_) => drop(
                        std::thread::Builder::new()
                            .spawn(run)
                            .map_err(Error::io("start a thread for", self.0.dir.path()))?,
                    ),
                }
                receiver.await.unwrap_or(Err(Error::Closed))
            }
        }
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        if self.0.check_process().is_err() {
            std::mem::forget(self.0.clone());
        } else if let Err(error) = self.0.close() {
            tracing::error!(%error, "the store did not close cleanly");
        }
    }
}

impl Backend for Embedded {
    fn runs_engine(&self) -> bool {
        true
    }

    fn directory(&self) -> Option<&std::path::Path> {
        // A disk in memory has a label for a path.
        Some(self.0.dir.path()).filter(|path| path.is_absolute())
    }

    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        Box::pin(async move {
            let again = self.0.second_attempt(&request, stamp);
            match (self.serve(self.0.route(request, stamp)?).await, again) {
                (Err(error), Some(again)) if error.is_lack_of_space() => {
                    self.serve(Route::Slow(again)).await
                }
                (reply, _) => reply,
            }
        })
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        let again = self.0.second_attempt(&request, stamp);
        match (self.0.serve_blocking(request, stamp), again) {
            (Err(error), Some(again)) if error.is_lack_of_space() => again(&self.0),
            (reply, _) => reply,
        }
    }
}
