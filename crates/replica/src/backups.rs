//! Backups in JetStream's object store. Each stands for the stream before some message.
//!
//! An object is the backup's parts in turn: a line with the file's name, the part's size and the
//! total size, and then the bytes.

use std::{io, pin::pin, time::Duration};

use async_nats::jetstream::{
    self,
    object_store::{self, ObjectMetadata, ObjectStore},
    stream::Stream,
};
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use sessiondb::{
    Error, Result, Store,
    op::{BackupPart, BackupWriter, ReadBackup},
};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader},
    time::timeout,
};
use tokio_util::io::StreamReader;

use crate::{blocking, failed};

/// How long a listing or one part may take. Reading waits for ever if its object is removed.
const STALL_TIME: Duration = Duration::from_secs(15);

pub(crate) struct Backups {
    objects: ObjectStore,
    /// The stream that the objects lie in.
    stream: Stream,
    chunk_bytes: usize,
}

fn name(cluster: &str, next: u64) -> String {
    format!("{cluster}/{next}")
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

    /// For each backup, oldest first, the first message that it may lack.
    pub async fn list(&self, cluster: &str) -> Result<Vec<u64>> {
        let listing = async {
            let list = self.objects.list().await.map_err(failed("list the backups"))?;
            list.try_collect::<Vec<_>>().await.map_err(failed("list the backups"))
        };
        let objects = timeout(STALL_TIME, listing).await.map_err(failed("list the backups"))??;
        let next = |name: &str| name.strip_prefix(cluster)?.strip_prefix('/')?.parse().ok();
        let mut all: Vec<u64> = objects.iter().filter_map(|object| next(&object.name)).collect();
        all.sort_unstable();
        Ok(all)
    }

    /// Backs up a store that has every message before `next`.
    pub async fn upload(&self, cluster: &str, store: &Store, next: u64) -> Result<()> {
        let parts = stream::try_unfold(Some(ReadBackup::start()), async |read| {
            let Some(read) = read else { return io::Result::Ok(None) };
            let BackupPart { file, bytes, total_bytes } =
                store.call(read.clone()).await.map_err(io::Error::other)?;
            let offset = read.offset + bytes.len() as u64;
            let head = format!("{file} {} {total_bytes}\n", bytes.len());
            let framed = Bytes::from([head.as_bytes(), &bytes].concat());
            Ok(Some((framed, (offset < total_bytes).then_some(ReadBackup { offset, ..read }))))
        });
        let object = ObjectMetadata {
            name: name(cluster, next),
            chunk_size: Some(self.chunk_bytes),
            ..Default::default()
        };
        let mut content = pin!(StreamReader::new(parts));
        self.objects.put(object, &mut content).await.map(drop).map_err(failed("store a backup"))
    }

    pub async fn download(&self, cluster: &str, next: u64, mut writer: BackupWriter) -> Result<()> {
        let object =
            self.objects.get(name(cluster, next)).await.map_err(failed("read a backup"))?;
        let mut content = BufReader::new(object);
        loop {
            let part = timeout(STALL_TIME, read_part(&mut content))
                .await
                .map_err(failed("read a backup"))?;
            let part = part.map_err(failed("read a backup"))?;
            match blocking(move || Ok((writer.write(&part)?, writer))).await? {
                (true, _) => return Ok(()),
                (false, unfinished) => writer = unfinished,
            }
        }
    }

    /// Where the objects end now. A backup that is decided on later lies wholly after this.
    pub async fn end(&self) -> Result<u64> {
        Ok(self.stream.get_info().await.map_err(failed("reach the backups"))?.state.last_sequence)
    }

    /// Keeps only the newest backup. What lies up to `end` goes too: uploads that were cut short.
    pub async fn keep_newest(&self, cluster: &str, end: u64) -> Result<(), Error> {
        self.stream.purge().sequence(end + 1).await.map_err(failed("remove old backups"))?;
        for next in self.list(cluster).await?.into_iter().rev().skip(1) {
            self.objects
                .delete(name(cluster, next))
                .await
                .map_err(failed("remove an old backup"))?;
        }
        Ok(())
    }
}

async fn read_part(content: &mut (impl AsyncBufRead + Unpin)) -> io::Result<BackupPart> {
    let mut head = String::new();
    content.take(256).read_line(&mut head).await?;
    let mut words = head.split_whitespace();
    let mut parse =
        || Some((words.next()?, words.next()?.parse::<u32>().ok()?, words.next()?.parse().ok()?));
    let (file, size_bytes, total_bytes) = parse().ok_or(io::ErrorKind::InvalidData)?;
    let mut bytes = vec![0; size_bytes as usize];
    content.read_exact(&mut bytes).await?;
    Ok(BackupPart { file: file.into(), bytes: bytes.into(), total_bytes })
}
