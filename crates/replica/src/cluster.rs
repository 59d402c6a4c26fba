//! Finds or founds a cluster: its stream, its backups, and the id that ties directories to them.

use std::time::Duration;

use async_nats::{
    Client, ConnectOptions, ServerAddr,
    jetstream::{
        self, ErrorCode,
        context::GetStreamErrorKind,
        stream::{self, Stream},
    },
};
use sessiondb::{Error, Result, disk::Disk};
use tokio::time::{Instant, sleep};

use crate::{
    Settings,
    backups::{Backup, Backups},
    directory::Directory,
    failed, follower,
    message::MOST_DELAY,
};

const ID_KEY: &str = "sessiondb.cluster";
/// How long one call to JetStream may take. It is short, since a server that has gone never answers.
const CALL_TIME: Duration = Duration::from_secs(2);
/// How long a node that starts waits for JetStream to have a leader.
const JOIN_TIME: Duration = Duration::from_secs(30);
/// A cluster's first backup stands for every message before this one.
const AFTER_SEED: u64 = 2;

pub(crate) struct Cluster {
    pub id: String,
    pub client: Client,
    pub subject: String,
    pub stream: Stream,
    pub backups: Backups,
}

impl Cluster {
    pub async fn join(
        servers: &str,
        nats: ConnectOptions,
        settings: &Settings,
        directory: &Directory,
    ) -> Result<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if settings.name.is_empty() || !settings.name.bytes().all(is_plain) {
            return Err(Error::InvalidInput("a cluster's name is letters, digits, - and _".into()));
        }
        let client = connect(servers, nats).await?;
        let (deadline, new_id) =
            (Instant::now() + JOIN_TIME, uuid::Uuid::new_v4().simple().to_string());
        loop {
            match Self::attach(&client, settings, directory, &new_id).await {
                Err(Error::Unavailable(reason)) if Instant::now() < deadline => {
                    tracing::info!(reason, "waiting for JetStream");
                    sleep(Duration::from_millis(250)).await;
                }
                attached => return attached,
            }
        }
    }

    /// `new_id` is for the cluster that this node founds, if it does.
    async fn attach(
        client: &Client,
        settings: &Settings,
        directory: &Directory,
        new_id: &str,
    ) -> Result<Self> {
        let context = jetstream::ContextBuilder::new().timeout(CALL_TIME).build(client.clone());
        let name = format!("sessiondb-{}", settings.name);
        // A node of an earlier cluster of this name can then neither write to this one nor read it.
        let subject = |id: &str| format!("sessiondb.{}.{id}", settings.name);
        let (dir, membership) = (directory.disk.path(), directory.membership()?);
        let refuse = |reason: String| Err(Error::InvalidInput(reason));
        let seed = if membership.is_none() { directory.existing()? } else { None };
        let found = find(&context, &name).await?;
        match (&found, &membership, &seed) {
            (None, Some(_), _) => {
                return refuse(format!(
                    "{dir:?} belongs to a cluster, and NATS has no stream {name:?}. To found a new cluster from this store, remove {:?}",
                    directory.membership_path()
                ));
            }
            (Some(stream), _, Some(_)) if id_of(&stream.cached_info().config)? != new_id => {
                return refuse(format!(
                    "{dir:?} holds a store of its own, and the cluster {:?} exists. Give the node an empty directory",
                    settings.name
                ));
            }
            _ => {}
        }
        let backups = Backups::open(&context, &name, settings.replicas).await?;
        let stream = match found {
            Some(stream) => stream,
            None => {
                if let Some(store) = &seed {
                    follower::mark(store, AFTER_SEED).await?;
                    backups
                        .upload(&Backup { cluster: new_id.into(), next: AFTER_SEED }, store)
                        .await?;
                } else if backups.newest(None).await?.is_some() {
                    return Err(Error::Unavailable(format!(
                        "NATS has backups of {name:?} but not its stream, so this is no new cluster. Seed it from a store"
                    )));
                }
                let first_sequence = seed.is_some().then_some(AFTER_SEED);
                let config = stream::Config {
                    first_sequence,
                    ..config(&name, &subject(new_id), new_id, settings.replicas)
                };
                context.create_stream(config).await.map_err(failed("create the stream"))?
            }
        };
        let id = id_of(&stream.cached_info().config)?;
        let replicas = stream.cached_info().config.num_replicas;
        if replicas < settings.replicas {
            let wanted = settings.replicas;
            tracing::warn!(replicas, wanted, "the stream exists, and keeps its number of replicas");
        }
        match membership {
            Some(membership) if membership.cluster != id => {
                return refuse(format!(
                    "{dir:?} belongs to another cluster than the stream {name:?} does"
                ));
            }
            Some(_) => {}
            None => directory.set_membership(&id, false)?,
        }
        Ok(Self { subject: subject(&id), id, client: client.clone(), stream, backups })
    }

    /// What the stream holds now, if it still is this cluster's.
    pub async fn state(&self) -> Result<stream::State> {
        let info = self.stream.get_info().await.map_err(failed("reach the stream"))?;
        if id_of(&info.config)? != self.id {
            return Err(Error::Unavailable(
                "the stream has been replaced by another cluster's".into(),
            ));
        }
        if info.cluster.is_some_and(|cluster| cluster.leader.is_none()) {
            return Err(Error::Unavailable("the stream has no leader".into()));
        }
        Ok(info.state)
    }
}

async fn connect(servers: &str, nats: ConnectOptions) -> Result<Client> {
    // The text is not repeated, in case it has a password in it.
    let parse =
        |url: &str| url.trim().parse::<ServerAddr>().ok().filter(|server| !server.has_user_pass());
    let servers = servers.split(',').map(parse).collect::<Option<Vec<_>>>().ok_or_else(|| {
        Error::InvalidInput(
            "a NATS URL is nats://HOST:PORT or tls://HOST:PORT, with no user or password".into(),
        )
    })?;
    let nats =
        nats.name("sessiondb").ping_interval(Duration::from_secs(1)).connection_timeout(CALL_TIME);
    let client = nats
        .reconnect_delay_callback(|attempts| Duration::from_millis(50 * attempts.min(10) as u64));
    let client = client.connect(servers).await.map_err(failed("connect to NATS"))?;
    if !client.is_server_compatible(2, 14, 0) {
        let version = client.server_info().version;
        return Err(Error::InvalidInput(format!(
            "nats-server is {version:?}, and must be 2.14 or newer"
        )));
    }
    Ok(client)
}

async fn find(context: &jetstream::Context, name: &str) -> Result<Option<Stream>> {
    let is_missing = |kind| matches!(kind, GetStreamErrorKind::JetStream(error) if error.error_code() == ErrorCode::STREAM_NOT_FOUND);
    match context.get_stream(name).await {
        Err(error) if is_missing(error.kind()) => Ok(None),
        found => found.map(Some).map_err(failed("reach the stream")),
    }
}

fn config(name: &str, subject: &str, id: &str, replicas: usize) -> stream::Config {
    stream::Config {
        name: name.into(),
        subjects: vec![subject.into()],
        num_replicas: replicas,
        metadata: [(ID_KEY.into(), id.into())].into(),
        duplicate_window: 2 * MOST_DELAY,
        // A limit on the account must refuse new commands, and never drop old ones.
        discard: stream::DiscardPolicy::New,
        deny_delete: true,
        allow_atomic_publish: true,
        ..Default::default()
    }
}

fn id_of(config: &stream::Config) -> Result<String> {
    let refusal =
        |reason: &str| Error::InvalidInput(format!("the stream {:?} {reason}", config.name));
    let id = config.metadata.get(ID_KEY).ok_or_else(|| refusal("was not made by sessiondb"))?;
    let has_limits = !config.max_age.is_zero()
        || config.max_messages_per_subject > 0
        || config.discard != stream::DiscardPolicy::New;
    if has_limits {
        return Err(refusal("has been given limits that would drop commands"));
    }
    if config.retention != stream::RetentionPolicy::Limits {
        return Err(refusal("has a retention other than `limits`, which would drop commands"));
    }
    if config.storage != stream::StorageType::File
        || config.persist_mode == Some(stream::PersistenceMode::Async)
    {
        return Err(refusal("acknowledges commands that are not on a disk"));
    }
    Ok(id.clone())
}
