//! Backups in JetStream's object store. Each stands for the stream before some message.
//!
//! A backup is an object for each of its parts, and a last one that says that it is whole.

use std::time::Duration;

use async_nats::jetstream::{
    self,
    object_store::{self, ObjectMetadata, ObjectStore},
    stream::Stream,
};
use futures_util::TryStreamExt;
use sessiondb::{
    Error, Result, Store,
    op::{BackupPart, BackupWriter, ReadBackup},
};
use tokio::{io::AsyncReadExt, time::timeout};

use crate::{blocking, failed};

/// How long a listing or one part may take. Reading waits for ever if its object is removed.
const STALL_TIME: Duration = Duration::from_secs(15);
const ATTEMPTS: usize = 5;

pub(crate) struct Backups {
    objects: ObjectStore,
    /// The stream that the objects lie in.
    stream: Stream,
    chunk_bytes: usize,
}

/// Which backup an object belongs to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Backup {
    pub cluster: String,
    /// The first message that it may lack.
    pub next: u64,
}

impl Backup {
    /// The name of a part, by its offset, or of the last object.
    fn name(&self, offset: Option<u64>) -> String {
        format!(
            "{}/{}/{}",
            self.cluster,
            self.next,
            offset.map_or("whole".into(), |offset| offset.to_string())
        )
    }

    fn of(name: &str) -> Option<Self> {
        let mut words = name.split('/');
        Some(Self { cluster: words.next()?.into(), next: words.next()?.parse().ok()? })
    }
}

impl Backups {
    pub async fn open(context: &jetstream::Context, bucket: &str, replicas: usize) -> Result<Self> {
        let config = object_store::Config {
            bucket: bucket.into(),
            num_replicas: replicas,
            ..Default::default()
        };
        let objects = match context.get_object_store(bucket).await {
            Ok(objects) => objects,
            Err(_) => context
                .create_object_store(config)
                .await
                .map_err(failed("create the backups' bucket"))?,
        };
        let stream = context
            .get_stream(format!("OBJ_{bucket}"))
            .await
            .map_err(failed("reach the backups"))?;
        Ok(Self {
            objects,
            stream,
            chunk_bytes: (context.client().max_payload() / 2).min(512 << 10),
        })
    }

    async fn objects(&self) -> Result<Vec<(Backup, String)>> {
        let listing = async {
            let list = self.objects.list().await.map_err(failed("list the backups"))?;
            list.try_collect::<Vec<_>>().await.map_err(failed("list the backups"))
        };
        let objects = timeout(STALL_TIME, listing).await.map_err(failed("list the backups"))??;
        Ok(objects
            .into_iter()
            .filter_map(|object| Some((Backup::of(&object.name)?, object.name)))
            .collect())
    }

    /// The newest whole backup of a cluster, or of any.
    pub async fn newest(&self, cluster: Option<&str>) -> Result<Option<Backup>> {
        let whole =
            self.objects().await?.into_iter().filter(|(backup, name)| *name == backup.name(None));
        Ok(whole
            .map(|(backup, _)| backup)
            .filter(|backup| cluster.is_none_or(|id| id == backup.cluster))
            .max())
    }

    /// Backs up a store that has every message before the backup's next one.
    pub async fn upload(&self, backup: &Backup, store: &Store) -> Result<()> {
        let mut read = ReadBackup::start();
        let parts = async {
            loop {
                let BackupPart { file, bytes, total_bytes } = store.call(read.clone()).await?;
                self.put(backup.name(Some(read.offset)), format!("{file} {total_bytes}"), &bytes)
                    .await?;
                read.offset += bytes.len() as u64;
                if read.offset == total_bytes {
                    return Ok(());
                }
            }
        };
        if let Err(error) = parts.await {
            // Attempts that fail must not fill JetStream.
            return self.remove(|other| other == backup).await.and(Err(error));
        }
        self.put(backup.name(None), String::new(), &[]).await
    }

    async fn put(&self, name: String, description: String, bytes: &[u8]) -> Result<()> {
        let object = ObjectMetadata {
            name,
            description: Some(description),
            chunk_size: Some(self.chunk_bytes),
            ..Default::default()
        };
        let mut attempts = 1..ATTEMPTS;
        loop {
            let stored = self.objects.put(object.clone(), &mut &*bytes).await;
            if stored.is_ok() || attempts.next().is_none() {
                return stored.map(drop).map_err(failed("store a backup"));
            }
        }
    }

    pub async fn download(&self, backup: &Backup, mut writer: BackupWriter) -> Result<()> {
        let mut offset = 0;
        loop {
            let part = timeout(STALL_TIME, self.part(backup.name(Some(offset))))
                .await
                .map_err(failed("read a backup"))??;
            offset += part.bytes.len() as u64;
            match blocking(move || Ok((writer.write(&part)?, writer))).await? {
                (true, _) => return Ok(()),
                (false, unfinished) => writer = unfinished,
            }
        }
    }

    async fn part(&self, name: String) -> Result<BackupPart> {
        let (mut object, mut bytes) =
            (self.objects.get(&name).await.map_err(failed("read a backup"))?, Vec::new());
        object.read_to_end(&mut bytes).await.map_err(failed("read a backup"))?;
        let part = object.info.description.as_ref().and_then(|description| {
            let (file, total) = description.split_once(' ')?;
            Some(BackupPart {
                file: file.into(),
                bytes: bytes.into(),
                total_bytes: total.parse().ok()?,
            })
        });
        part.ok_or_else(|| {
            Error::Unavailable(format!("the object {name:?} is no part of a backup"))
        })
    }

    /// Where the objects end now. A backup that is decided on later lies wholly after this.
    pub async fn end(&self) -> Result<u64> {
        Ok(self.stream.get_info().await.map_err(failed("reach the backups"))?.state.last_sequence)
    }

    /// Removes what is older than the newest backup. All up to `end` is, uploads that were cut short too.
    pub async fn keep_newest(&self, cluster: &str, end: u64) -> Result<()> {
        self.stream.purge().sequence(end + 1).await.map_err(failed("remove old backups"))?;
        let newest = self.newest(Some(cluster)).await?.map_or(0, |newest| newest.next);
        self.remove(|backup| backup.cluster == cluster && backup.next < newest).await
    }

    async fn remove(&self, is_unwanted: impl Fn(&Backup) -> bool) -> Result<()> {
        for (_, name) in
            self.objects().await?.into_iter().rev().filter(|(backup, _)| is_unwanted(backup))
        {
            self.objects.delete(name).await.map_err(failed("remove a backup"))?;
        }
        Ok(())
    }
}
