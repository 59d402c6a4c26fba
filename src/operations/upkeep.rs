//! The requests about a store as a whole, and their replies.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::reads::Read;

/// Moves the whole log into packs and snapshots, and gives back the space that it can.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Compact {}

/// Compacts so that nothing deleted, rewound or expired remains in any file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Purge {
    /// Leaves the ids of what was removed in the last so many seconds, so that readers of the change
    /// feed can still learn of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_ids_seconds: Option<f64>,
}

impl Purge {
    /// The purge that is due `delay` after a removal. It leaves the ids of the last half of that time to the
    /// next one, which is then due by their own removal.
    pub fn scheduled(delay: Duration) -> Self {
        Self { keep_ids_seconds: Some(delay.as_secs_f64() / 2.0) }
    }
}

/// Checks every checksum and every cross-reference.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Verify {}

impl Read for Verify {
    fn app(&self) -> Option<&str> {
        None
    }
}

/// What a check of the whole store found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Verified {
    /// The files that were read.
    pub files: u64,
    /// The sessions that were read.
    pub sessions: u64,
    /// The events that were read.
    pub events: u64,
    /// What is wrong, one message for each damaged file or session. Empty for a sound store.
    pub problems: Vec<String>,
}

/// Fails, with the reason, unless the store takes new data at present. It costs next to nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Ready {}

impl Read for Ready {
    fn app(&self) -> Option<&str> {
        None
    }
}

/// Reads counts and sizes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GetStats {}

impl Read for GetStats {
    fn app(&self) -> Option<&str> {
        None
    }
}

/// What a store holds, and what it has done since it was opened.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Stats {
    /// Apps with sessions or state.
    pub apps: u64,
    /// Sessions.
    pub sessions: u64,
    /// Events. One that forks share counts once for each.
    pub events: u64,
    /// The size of the log's files, spare ones included.
    pub log_bytes: u64,
    /// The size of the packs.
    pub pack_bytes: u64,
    /// The size of the snapshots and their catalog.
    pub snapshot_bytes: u64,
    /// The records that the next open would replay.
    pub replay_bytes: u64,
    /// Records written since the store was opened.
    pub records: u64,
    /// The groups that those records were written in. Each took one sync, unless buffered.
    pub groups: u64,
    /// Compactions since the store was opened.
    pub compactions: u64,
    /// Writes that have had to wait for compaction since the store was opened.
    #[serde(default)]
    pub slowed_writes: u64,
    /// The time to live of sessions that have none of their own.
    pub default_ttl_seconds: Option<f64>,
    /// The apps that have a retention of their own.
    #[serde(default)]
    pub retentions: BTreeMap<String, crate::Retention>,
    /// The state keys that each app has asked to have indexed.
    #[serde(default)]
    pub indexed_keys: BTreeMap<String, Vec<String>>,
    /// The named consumers of the change feed.
    #[serde(default)]
    pub consumers: Vec<ConsumerStats>,
    /// The size of the search index.
    #[serde(default)]
    pub search_bytes: u64,
    /// While the search index is being built, the share of the events that it has, from 0 to 1.
    #[serde(default)]
    pub search_progress: Option<f64>,
    /// On a replica, the number of the last write in the cluster's order. Otherwise 0.
    pub order: u64,
    /// How long ago the first removal was made that no purge has followed, if there is one.
    pub unpurged_seconds: Option<f64>,
    /// Why the store takes no new data at present, if it does not.
    pub write_failure: Option<String>,
    /// What opening the store had to cut off or pass over.
    pub recovery_notes: Vec<String>,
}

/// A named consumer of the change feed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ConsumerStats {
    /// Its name.
    pub name: String,
    /// The app whose changes it reads, if only one's.
    pub app: Option<String>,
    /// When it last saved its place.
    pub saved: crate::Timestamp,
}

impl Stats {
    /// The size of all files.
    pub fn disk_bytes(&self) -> u64 {
        self.log_bytes + self.pack_bytes + self.snapshot_bytes + self.search_bytes
    }
}

/// Finishes the queued writes, syncs, and releases the directory.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Close {}

/// Reads the next part of a backup. The first read fixes the moment that the backup shows.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ReadBackup {
    /// A random number that names the backup.
    pub id: u64,
    /// The total size of the parts that were read before.
    pub offset: u64,
}

impl ReadBackup {
    /// The first read of a new backup.
    #[expect(
        clippy::disallowed_methods,
        reason = "the reader of a backup calls it, and no write does"
    )]
    pub fn start() -> Self {
        Self { id: uuid::Uuid::new_v4().as_u64_pair().1, offset: 0 }
    }
}

impl Read for ReadBackup {
    fn app(&self) -> Option<&str> {
        None
    }
}

/// The next bytes of one of a backup's files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
pub struct BackupPart {
    /// The file's name.
    pub file: String,
    /// The bytes, which JSON has in base64.
    #[cfg_attr(feature = "transport", schemars(with = "String"))]
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub bytes: Bytes,
    /// The size of all parts together.
    pub total_bytes: u64,
}

fn to_base64<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    let decoded = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
    decoded.map(Bytes::from).map_err(serde::de::Error::custom)
}
