//! Picks the way for each request: a write goes through the stream, and a read goes to the node's
//! store once that has caught up.

use std::sync::Arc;

use sessiondb::{
    Error, Result, Stats,
    transport::{Effect, Reply, ReplyInParts, Request, Stamp},
};

use crate::{
    local_store::LocalStore,
    submitter::Submitter,
    tasks::Tasks,
    upkeep::{HealthCheck, Trimmer},
};

pub(crate) struct Router {
    pub store: Arc<LocalStore>,
    pub submitter: Arc<Submitter>,
    pub trimmer: Arc<Trimmer>,
    pub health_check: Arc<HealthCheck>,
    /// Whether reads skip the barrier, and so may miss recent writes.
    pub stale_reads: bool,
    pub tasks: Tasks,
}

impl Router {
    pub async fn serve(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        if matches!(request, Request::Close(_)) {
            self.tasks.stop().await;
            self.store.close().await;
            return Ok(Reply::Close(()));
        }
        if self.tasks.are_stopped() {
            return Err(Error::Closed);
        }
        // Writes are known by their effect, so that a new kind of write needs no change here.
        match request.access().effect {
            Effect::Write => self.submitter.submit(request, stamp).await?.reply,
            Effect::Read | Effect::Upkeep => self.serve_read_or_upkeep(request).await,
        }
    }

    async fn serve_read_or_upkeep(&self, request: Request) -> Result<Reply> {
        match request {
            Request::Purge(purge) => self.trimmer.purge(purge).await.map(Reply::Purge),
            Request::Ready(_) => self.health_check.check_ready().await.map(Reply::Ready),
            Request::GetStats(_) => self.stats().await.map(Reply::GetStats),
            request => {
                self.catch_up_for(&request).await?;
                self.store.get()?.backend().call(request, Stamp::default()).await
            }
        }
    }

    pub async fn read_in_parts(&self, request: Request) -> Result<ReplyInParts> {
        if self.tasks.are_stopped() || !matches!(request, Request::Get(_) | Request::List(_)) {
            return self.serve(request, Stamp::default()).await.map(Into::into);
        }
        self.catch_up_for(&request).await?;
        self.store.get()?.backend().read_in_parts(request).await
    }

    async fn catch_up_for(&self, request: &Request) -> Result<()> {
        // A cursor may come from a node that is further on than this one.
        let may_be_stale = self.stale_reads && !matches!(request, Request::Changes(_));
        if !may_be_stale && must_see_earlier_writes(request) {
            self.submitter.pass_barrier().await?;
        }
        Ok(())
    }

    /// Trouble with the cluster is no error here. It is given as the reason why writes fail.
    async fn stats(&self) -> Result<Stats> {
        let caught_up = self.submitter.pass_barrier().await;
        let ready = self.health_check.check_ready().await;
        let mut stats = self.store.get()?.stats().await?;
        stats.write_failure = caught_up.and(ready).err().map(|trouble| trouble.to_string());
        Ok(stats)
    }
}

/// Whether the node has to catch up before it serves a request. That is the safe default.
fn must_see_earlier_writes(request: &Request) -> bool {
    match request {
        // A watch waits for writes by itself.
        Request::Watch(_) | Request::WatchChanges(_) => false,
        // These are about this node's own files.
        Request::Compact(_) | Request::Verify(_) => false,
        // The first read of a backup fixes what the later ones return.
        Request::ReadBackup(read) => read.offset == 0,
        _ => true,
    }
}
