//! The cluster's backups, in a bucket of JetStream's object store.
//!
//! A backup takes the place of the messages before some sequence, so that those can be trimmed. It
//! has one object for each of its parts, named `CLUSTER/SEQUENCE/OFFSET`. A last, empty object named
//! `CLUSTER/SEQUENCE/whole` says that the upload has finished.

use std::time::Duration;

use async_nats::jetstream::{
    self,
    object_store::{self, ObjectMetadata, ObjectStore},
    stream::Stream,
};
use futures_util::TryStreamExt;
use sessiondb::{
    Error, Result, Store,
    transport::{BackupPart, BackupWriter, ReadBackup},
};
use tokio::{io::AsyncReadExt, time::timeout};

use crate::{
    blocking::run_blocking,
    error::cannot,
    ids::{ClusterId, Order, Sequence},
    local_store::stored_order,
};

/// How long a listing or the reading of one part may take. Without a limit, a read would wait for
/// ever if its object were removed meanwhile.
const STALL_TIME: Duration = Duration::from_secs(15);
/// How often the upload of one object is tried.
const MAX_ATTEMPTS: usize = 5;
/// The object store cuts an object into chunks, and sends each as one NATS message.
const MAX_CHUNK_BYTES: usize = 512 << 10;

/// Comes before the file's name in the description of a part. Backups of format 1 do not have it.
///
/// A 0.1.0 node takes it for a part of the name, and refuses the backup with an error that quotes
/// it. That is why it is worded as advice, and has no spaces.
const FORMAT_2_PREFIX: &str = "format-2-needs-a-newer-sessiondb-than-0.1.0:";

/// Names a backup. Of two backups of one cluster, the greater is the newer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BackupId {
    pub cluster: ClusterId,
    /// The backup has every message before this one, and may have later ones too.
    pub next: Sequence,
}

impl BackupId {
    fn part_name(&self, offset: u64) -> String {
        format!("{}/{}/{offset}", self.cluster, self.next)
    }

    fn end_marker_name(&self) -> String {
        format!("{}/{}/whole", self.cluster, self.next)
    }
}

/// An object in the bucket that belongs to a backup.
struct Object {
    backup: BackupId,
    name: String,
}

impl Object {
    fn from_name(name: String) -> Option<Self> {
        let mut words = name.split('/');
        let cluster = ClusterId(words.next()?.into());
        let next = Sequence(words.next()?.parse().ok()?);
        Some(Self { backup: BackupId { cluster, next }, name })
    }
}

/// A place in the stream that JetStream keeps the bucket in, which is not the cluster's stream.
#[derive(Clone, Copy)]
pub(crate) struct BucketSequence(u64);

pub(crate) struct Backups {
    bucket: ObjectStore,
    /// The stream that JetStream keeps the bucket in.
    bucket_stream: Stream,
    chunk_bytes: usize,
}

impl Backups {
    /// Opens the bucket, and creates it if need be.
    pub async fn open(context: &jetstream::Context, name: &str, replicas: usize) -> Result<Self> {
        let bucket = match context.get_object_store(name).await {
            Ok(bucket) => bucket,
            Err(_) => {
                let config = object_store::Config {
                    bucket: name.into(),
                    num_replicas: replicas,
                    ..Default::default()
                };
                let created = context.create_object_store(config).await;
                created.map_err(cannot("create the backups' bucket"))?
            }
        };
        let bucket_stream =
            context.get_stream(format!("OBJ_{name}")).await.map_err(cannot("reach the backups"))?;
        let chunk_bytes = (context.client().max_payload() / 2).min(MAX_CHUNK_BYTES);
        Ok(Self { bucket, bucket_stream, chunk_bytes })
    }

    /// The finished backups, of every cluster that has had this name.
    pub async fn finished(&self) -> Result<Vec<BackupId>> {
        let objects = self.objects().await?.into_iter();
        let end_markers = objects.filter(|object| object.name == object.backup.end_marker_name());
        Ok(end_markers.map(|object| object.backup).collect())
    }

    /// The newest finished backup of a cluster.
    pub async fn newest(&self, cluster: &ClusterId) -> Result<Option<BackupId>> {
        Ok(self.finished().await?.into_iter().filter(|backup| backup.cluster == *cluster).max())
    }

    /// Backs up `store`, which must have recorded that it has every message before `backup.next`.
    pub async fn upload(&self, backup: &BackupId, store: &Store) -> Result<()> {
        if cfg!(debug_assertions)
            && let Ok(order) = stored_order(store).await
        {
            debug_assert!(order >= Order::before(backup.next), "a backup would lack messages");
        }
        if let Err(error) = self.upload_parts(backup, store).await {
            // Otherwise the parts of failed uploads would fill JetStream.
            self.remove(|other| other == backup).await?;
            return Err(error);
        }
        self.put(backup.end_marker_name(), String::new(), &[]).await
    }

    /// Writes the files of a backup through `writer`.
    pub async fn download(&self, backup: &BackupId, mut writer: BackupWriter) -> Result<()> {
        let mut offset = 0;
        loop {
            let reading = timeout(STALL_TIME, self.read_part(backup.part_name(offset)));
            let part = reading.await.map_err(cannot("read a backup"))??;
            offset += part.bytes.len() as u64;
            let writing = run_blocking(move || {
                let is_finished = writer.write(&part)?;
                Ok(if is_finished { None } else { Some(writer) })
            });
            match writing.await? {
                Some(unfinished) => writer = unfinished,
                None => return Ok(()),
            }
        }
    }

    /// Where the bucket ends now. Every object of an upload that starts later comes after this.
    pub async fn end(&self) -> Result<BucketSequence> {
        let info = self.bucket_stream.get_info().await.map_err(cannot("reach the backups"))?;
        Ok(BucketSequence(info.state.last_sequence))
    }

    /// Removes every backup that is older than the cluster's newest.
    ///
    /// `old_end` is where the bucket ended before the newest backup was begun. Everything up to it is
    /// removed, including the chunks of uploads that were cut short, which no listing shows.
    pub async fn remove_older(&self, cluster: &ClusterId, old_end: BucketSequence) -> Result<()> {
        let purge = self.bucket_stream.purge().sequence(old_end.0 + 1);
        purge.await.map_err(cannot("remove old backups"))?;
        let newest = self.newest(cluster).await?.map(|newest| newest.next);
        let is_older = |backup: &BackupId| newest.is_some_and(|newest| backup.next < newest);
        self.remove(|backup| backup.cluster == *cluster && is_older(backup)).await
    }

    async fn objects(&self) -> Result<Vec<Object>> {
        let listing = async {
            let list = self.bucket.list().await.map_err(cannot("list the backups"))?;
            list.try_collect::<Vec<_>>().await.map_err(cannot("list the backups"))
        };
        let infos = timeout(STALL_TIME, listing).await.map_err(cannot("list the backups"))??;
        Ok(infos.into_iter().filter_map(|info| Object::from_name(info.name)).collect())
    }

    async fn upload_parts(&self, backup: &BackupId, store: &Store) -> Result<()> {
        let mut read = ReadBackup::start();
        loop {
            let part = store.call(read.clone()).await?;
            self.put(backup.part_name(read.offset), describe(&part), &part.bytes).await?;
            read.offset += part.bytes.len() as u64;
            if read.offset == part.total_bytes {
                return Ok(());
            }
        }
    }

    async fn read_part(&self, name: String) -> Result<BackupPart> {
        let mut object = self.bucket.get(&name).await.map_err(cannot("read a backup"))?;
        let mut bytes = Vec::new();
        object.read_to_end(&mut bytes).await.map_err(cannot("read a backup"))?;
        let description = object.info.description.as_deref().unwrap_or_default();
        described_part(description, bytes).ok_or_else(|| {
            Error::Unavailable(format!("the object {name:?} is no part of a backup"))
        })
    }

    async fn put(&self, name: String, description: String, bytes: &[u8]) -> Result<()> {
        let object = ObjectMetadata {
            name,
            description: Some(description),
            chunk_size: Some(self.chunk_bytes),
            ..Default::default()
        };
        let mut attempt = 1;
        loop {
            let mut reader = bytes;
            match self.bucket.put(object.clone(), &mut reader).await {
                Ok(_) => return Ok(()),
                Err(_) if attempt < MAX_ATTEMPTS => attempt += 1,
                Err(error) => return Err(cannot("store a backup")(error)),
            }
        }
    }

    /// Removes the newest objects first, so that a backup loses its end marker before any part.
    async fn remove(&self, is_unwanted: impl Fn(&BackupId) -> bool) -> Result<()> {
        for object in self.objects().await?.into_iter().rev() {
            if is_unwanted(&object.backup) {
                self.bucket.delete(object.name).await.map_err(cannot("remove a backup"))?;
            }
        }
        Ok(())
    }
}

/// A part's description has the name of its file, and the size of the whole backup.
fn describe(part: &BackupPart) -> String {
    format!("{FORMAT_2_PREFIX}{} {}", part.file, part.total_bytes)
}

/// The part that an object holds, in a backup of either format.
fn described_part(description: &str, bytes: Vec<u8>) -> Option<BackupPart> {
    let description = description.strip_prefix(FORMAT_2_PREFIX).unwrap_or(description);
    let (file, total_bytes) = description.split_once(' ')?;
    Some(BackupPart {
        file: file.into(),
        bytes: bytes.into(),
        total_bytes: total_bytes.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part() -> BackupPart {
        BackupPart { file: "pack-0000000001.sdb".into(), bytes: vec![7].into(), total_bytes: 90 }
    }

    #[test]
    fn parts_of_both_formats_are_read() {
        assert_eq!(described_part("pack-0000000001.sdb 90", vec![7]), Some(part()));
        assert_eq!(described_part(&describe(&part()), vec![7]), Some(part()));
        assert_eq!(described_part("", vec![7]), None);
    }

    #[test]
    fn the_file_name_that_a_0_1_0_node_sees_tells_it_to_upgrade() {
        let description = describe(&part());
        let (file, total_bytes) = description.split_once(' ').expect("it has two words");
        assert!(file.contains("needs-a-newer-sessiondb"), "{file}");
        assert_eq!(total_bytes, "90");
    }
}
