//! Removes the sessions whose time to live is over.
//!
//! A node's store expires nothing by itself, because the nodes would do so at different points in
//! the stream. Each expiry goes through the stream as a command instead.

use std::sync::Arc;

use futures_util::future::try_join_all;
use sessiondb::{
    Result, op,
    transport::{Reply, Stamp},
};

use super::pause;
use crate::{local_store::LocalStore, submitter::Submitter};

pub(crate) struct Expirer {
    pub store: Arc<LocalStore>,
    pub submitter: Arc<Submitter>,
}

impl Expirer {
    /// Runs for ever. After a round that removed sessions it goes on at once, as there may be more.
    pub async fn run(self) {
        loop {
            // An error comes from trouble with the cluster, which has been reported already.
            let removed_count = self.expire_some().await.unwrap_or(0);
            if removed_count == 0 {
                pause::about_a_second().await;
            }
        }
    }

    /// Returns how many sessions were removed.
    async fn expire_some(&self) -> Result<usize> {
        let keys = self.store.get()?.call(op::Expired::default()).await?;
        let expire = |key| self.submitter.submit(op::Expire::new(key).into(), Stamp::default());
        let outcomes = try_join_all(keys.into_iter().map(expire)).await?;
        let replies = outcomes.into_iter().map(|outcome| outcome.reply);
        Ok(replies.filter(|reply| matches!(reply, Ok(Reply::Expire(true)))).count())
    }
}
