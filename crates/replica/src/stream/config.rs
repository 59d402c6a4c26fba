//! The configuration that a cluster's stream is created with, and that it has to keep.

use async_nats::jetstream::stream::{
    Config, DiscardPolicy, PersistenceMode, RetentionPolicy, StorageType,
};
use sessiondb::{Error, Result};

use crate::{
    ids::{ClusterId, Sequence},
    message::MAX_DELAY,
    settings::Settings,
};

/// The key in the stream's metadata that has the cluster's id.
const CLUSTER_ID_KEY: &str = "sessiondb.cluster";

/// The name of the cluster's stream, and of the bucket with its backups.
pub(crate) fn stream_name(settings: &Settings) -> String {
    format!("sessiondb-{}", settings.name)
}

/// The subject has the cluster's id in it, so that a node of an earlier cluster with the same name
/// can neither write to this one nor read from it.
pub(super) fn subject(settings: &Settings, cluster: &ClusterId) -> String {
    format!("sessiondb.{}.{cluster}", settings.name)
}

pub(super) fn new_config(
    settings: &Settings,
    cluster: &ClusterId,
    first_sequence: Option<Sequence>,
) -> Config {
    Config {
        name: stream_name(settings),
        subjects: vec![subject(settings, cluster)],
        num_replicas: settings.replicas,
        metadata: [(CLUSTER_ID_KEY.into(), cluster.to_string())].into(),
        first_sequence: first_sequence.map(|sequence| sequence.0),
        duplicate_window: 2 * MAX_DELAY,
        // A limit on the account must refuse new commands, and never drop old ones.
        discard: DiscardPolicy::New,
        deny_delete: true,
        allow_atomic_publish: true,
        ..Default::default()
    }
}

/// The cluster that a stream belongs to. Fails if the stream could lose commands.
pub(super) fn checked_cluster_id(config: &Config) -> Result<ClusterId> {
    let refuse =
        |reason: &str| Err(Error::InvalidInput(format!("the stream {:?} {reason}", config.name)));
    let Some(id) = config.metadata.get(CLUSTER_ID_KEY) else {
        return refuse("was not made by sessiondb");
    };
    let has_limits = !config.max_age.is_zero()
        || config.max_messages_per_subject > 0
        || config.discard != DiscardPolicy::New;
    if has_limits {
        return refuse("has been given limits that would drop commands");
    }
    if config.retention != RetentionPolicy::Limits {
        return refuse("has a retention other than `limits`, which would drop commands");
    }
    if config.storage != StorageType::File || config.persist_mode == Some(PersistenceMode::Async) {
        return refuse("acknowledges commands that are not on a disk");
    }
    Ok(ClusterId(id.clone()))
}
