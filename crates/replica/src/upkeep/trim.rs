//! Replaces the stream so far, and the older backups, by a new backup with nothing deleted in it.
//!
//! That bounds the size of the stream, and it is how deleted data leaves JetStream.

use std::{sync::Arc, time::Duration};

use sessiondb::{
    Result, op,
    transport::{Request, Stamp},
};
use tokio::{sync::Mutex, time::sleep};

use super::pause;
use crate::{
    backups::{BackupId, Backups},
    clock::NodeClock,
    ids::Sequence,
    local_store::LocalStore,
    progress::Progress,
    stream::CommandStream,
    submitter::Submitter,
};

/// A trim that has been announced gets this long, plus the time for its upload, before any node
/// takes it for failed and starts another.
const TRIM_TIME: Duration = Duration::from_secs(30);
/// The speed that an upload is expected to have at least.
const UPLOAD_BYTES_PER_SECOND: u64 = 5 << 20;
/// The stream is trimmed no sooner than this after the upload began. A node that is only a little
/// behind can read the last messages meanwhile, and need not restore the backup.
const CATCH_UP_TIME: Duration = Duration::from_millis(500);

/// The share of `purge_after` at which a node purges the cluster.
const NEARLY_DUE: f64 = 0.9;

pub(crate) struct Trimmer {
    pub stream: Arc<CommandStream>,
    pub backups: Arc<Backups>,
    pub store: Arc<LocalStore>,
    pub submitter: Arc<Submitter>,
    pub clock: Arc<NodeClock>,
    pub progress: Arc<Progress>,
    /// A trim is due when the stream is this large, and at least as large as the store.
    pub trim_after_bytes: u64,
    /// A trim is also due when the stream's first message is this old.
    pub purge_after: Duration,
    /// Held during a trim, so that this node runs one at a time.
    pub trimming: Mutex<()>,
}

impl Trimmer {
    /// Trims whenever that is due, for ever.
    pub async fn run(self: Arc<Self>) {
        loop {
            pause::about_a_second().await;
            if let Ok(Some(announcement)) = self.due().await
                && let Err(error) = self.trim(announcement).await
            {
                tracing::warn!(%error, "trimming the stream failed, and will be tried again");
            }
        }
    }

    /// Trims now, and makes the other nodes purge their own files too.
    pub async fn purge(&self, purge: op::Purge) -> Result<()> {
        self.trim(purge.into()).await
    }

    /// The announcement of the trim that is due, if one is.
    async fn due(&self) -> Result<Option<Request>> {
        let stream = self.stream.state().await?;
        let stats = self.store.get()?.stats().await?;
        let store_bytes = stats.pack_bytes + stats.snapshot_bytes;
        if self.is_under_way(Sequence(stream.first_sequence), store_bytes) {
            return Ok(None);
        }
        // The last backup has the ids that the last purge left. It must go before the node's own next purge,
        // after which nothing would say so.
        let nearly_due_seconds = self.purge_after.as_secs_f64() * NEARLY_DUE;
        if stats.unpurged_seconds.is_some_and(|seconds| seconds >= nearly_due_seconds) {
            return Ok(Some(op::Purge::scheduled(self.purge_after).into()));
        }
        let age_seconds =
            self.clock.now().seconds() - stream.first_timestamp.unix_timestamp() as f64;
        let is_old = stream.messages > 0 && age_seconds >= self.purge_after.as_secs_f64();
        let is_large = stream.bytes >= self.trim_after_bytes.max(store_bytes);
        Ok((is_old || is_large).then(|| op::Compact::default().into()))
    }

    /// Whether some node has announced a trim that has not finished, and that still has time left.
    fn is_under_way(&self, stream_start: Sequence, store_bytes: u64) -> bool {
        let Some(trim) = self.progress.last_trim() else { return false };
        let allowed = TRIM_TIME + Duration::from_secs(store_bytes / UPLOAD_BYTES_PER_SECOND);
        stream_start < trim.new_start && trim.seen_at.elapsed() < allowed
    }

    /// `announcement` goes through the stream first, and the stream is trimmed up to and including
    /// its message. Each node that applies it saves its progress, and so never needs those again.
    async fn trim(&self, announcement: Request) -> Result<()> {
        let _trimming = self.trimming.lock().await;
        let cluster = self.stream.cluster_id();
        let purge = match &announcement {
            Request::Purge(purge) => purge.clone(),
            _ => op::Purge::scheduled(self.purge_after),
        };
        let old_backups_end = self.backups.end().await?;
        let outcome = self.submitter.submit(announcement, Stamp::default()).await?;
        outcome.reply?;
        let new_start = outcome.next;

        let store = self.store.get()?;
        store.call(purge).await?;
        let backup = BackupId { cluster: cluster.clone(), next: new_start };
        let (uploaded, ()) =
            tokio::join!(self.backups.upload(&backup, &store), sleep(CATCH_UP_TIME));
        uploaded?;

        self.backups.remove_older(cluster, old_backups_end).await?;
        self.stream.trim(new_start).await?;
        tracing::info!(next = new_start.0, "backed up, and trimmed the stream");
        Ok(())
    }
}
