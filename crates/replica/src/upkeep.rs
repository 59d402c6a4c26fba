//! What any node does for the whole cluster: expiry, and backing up so that the stream can be trimmed.

use std::time::Duration;

use futures_util::future::try_join_all;
use sessiondb::{
    Result,
    op::{self, Request, Stamp},
};
use tokio::time::sleep;

use crate::{backups::Backup, failed, node::Shared};

/// How long a trim is left to the node that began it, beside a second for each `BYTES_A_SECOND`.
const TRIM_TIME: Duration = Duration::from_secs(30);
const BYTES_A_SECOND: u64 = 5 << 20;
/// A node that is less far behind than this is spared a start from the backup.
const GRACE: Duration = Duration::from_millis(500);

/// About a second. Nodes differ, so that they seldom do the same work.
async fn pause() {
    sleep(Duration::from_millis(fastrand::u64(500..1500))).await;
}

impl Shared {
    pub async fn expire_all(&self) {
        loop {
            self.publisher.tidy();
            // A failure here is the cluster's, which has been reported.
            if self.settings.clock.is_some() || !self.expire_some().await.unwrap_or(false) {
                pause().await;
            }
        }
    }

    /// Returns whether any session went.
    async fn expire_some(&self) -> Result<bool> {
        let keys = self.local()?.call(op::Expired {}).await?;
        let expire = |key| self.command(op::Expire { key }.into(), Stamp::default());
        let applied = try_join_all(keys.into_iter().map(expire)).await?;
        Ok(applied.iter().any(|applied| matches!(applied.reply, Ok(op::Reply::Expire(true)))))
    }

    pub async fn trim_when_due(&self) {
        loop {
            pause().await;
            if self.is_trim_due().await.unwrap_or(false)
                && let Err(error) = self.trim(op::Compact {}.into()).await
            {
                tracing::warn!(%error, "trimming the stream failed, and will be tried again");
            }
        }
    }

    async fn is_trim_due(&self) -> Result<bool> {
        let (stream, stats) = (self.cluster.state().await?, self.local()?.stats().await?);
        let store_bytes = stats.pack_bytes + stats.snapshot_bytes;
        let allowed = TRIM_TIME + Duration::from_secs(store_bytes / BYTES_A_SECOND);
        let is_under_way = self
            .last_trim
            .lock()
            .is_some_and(|(next, began)| stream.first_sequence < next && began.elapsed() < allowed);
        let age = self.clock.now().seconds() - stream.first_timestamp.unix_timestamp() as f64;
        let is_old = stream.messages > 0 && age >= self.settings.purge_after.as_secs_f64();
        Ok(!is_under_way
            && (is_old || stream.bytes >= self.settings.trim_after_bytes.max(store_bytes)))
    }

    /// Replaces the stream so far, and the older backups, by a backup with nothing deleted in it.
    ///
    /// `announcement` goes through the stream first, and makes every node store its place there.
    /// If it is a purge, the other nodes purge their own files too.
    pub async fn trim(&self, announcement: Request) -> Result<()> {
        let (_alone, cluster) = (self.trimming.lock().await, &self.cluster);
        let older_end = cluster.backups.end().await?;
        let applied = self.command(announcement, Stamp::default()).await?;
        applied.reply?;
        let store = self.local()?;
        store.purge().await?;
        let backup = Backup { cluster: cluster.id.clone(), next: applied.next };
        let upload = cluster.backups.upload(&backup, &store);
        tokio::join!(upload, sleep(GRACE)).0?;
        cluster.backups.keep_newest(&cluster.id, older_end).await?;
        cluster.stream.purge().sequence(applied.next).await.map_err(failed("trim the stream"))?;
        tracing::info!(next = applied.next, "backed up, and trimmed the stream");
        Ok(())
    }
}
