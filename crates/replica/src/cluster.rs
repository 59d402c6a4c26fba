//! Connects to NATS, and finds the cluster there or founds it.

use std::time::Duration;

use async_nats::{
    Client, ConnectOptions, ServerAddr,
    jetstream::{Context, ContextBuilder, stream::Stream},
};
use sessiondb::{Error, Result, Store};
use tokio::time::{Instant, sleep};

use crate::{
    backups::{BackupId, Backups},
    directory::Directory,
    error::cannot,
    ids::{ClusterId, Sequence},
    local_store::save_progress,
    settings::Settings,
    stream::{CommandStream, stream_name},
};

/// How long one call to JetStream may take. It is short, since a server that has gone never answers.
const CALL_TIME: Duration = Duration::from_secs(2);
/// How long a node that starts waits for JetStream to have a leader.
const JOIN_TIME: Duration = Duration::from_secs(30);
const JOIN_RETRY_PAUSE: Duration = Duration::from_millis(250);
const PING_INTERVAL: Duration = Duration::from_secs(1);
/// The pause before a reconnection grows by this with each attempt, for so many steps.
const RECONNECT_PAUSE_STEP: Duration = Duration::from_millis(50);
const MAX_RECONNECT_STEPS: usize = 10;
/// The stream of a seeded cluster starts here, as if the seed were a first message that has been
/// trimmed. An empty node then sees that it lacks something, and starts from the seed's backup.
const FIRST_AFTER_SEED: Sequence = Sequence::FIRST.next();

/// What the nodes of a cluster share in JetStream.
pub(crate) struct Cluster {
    pub stream: CommandStream,
    pub backups: Backups,
}

impl Cluster {
    pub async fn join(
        servers: &str,
        nats: ConnectOptions,
        settings: &Settings,
        directory: &Directory,
    ) -> Result<Self> {
        check_name(&settings.name)?;
        let client = connect(servers, nats).await?;
        let joining = Joining {
            context: ContextBuilder::new().timeout(CALL_TIME).build(client),
            settings,
            directory,
            new_id: ClusterId::random(),
        };
        let deadline = Instant::now() + JOIN_TIME;
        loop {
            match joining.attempt().await {
                Err(Error::Unavailable(reason)) if Instant::now() < deadline => {
                    tracing::info!(reason, "waiting for JetStream");
                    sleep(JOIN_RETRY_PAUSE).await;
                }
                joined => return joined,
            }
        }
    }
}

/// What all of a node's attempts to join have in common.
struct Joining<'a> {
    context: Context,
    settings: &'a Settings,
    directory: &'a Directory,
    /// The id that the cluster gets if this node founds it. An attempt that finds a stream with this
    /// id knows that an earlier attempt created it.
    new_id: ClusterId,
}

impl Joining<'_> {
    async fn attempt(&self) -> Result<Cluster> {
        let name = stream_name(self.settings);
        let dir = self.directory.path();
        let member_of = self.directory.cluster()?;
        // A store that belongs to no cluster is a seed: a new cluster starts with its content.
        let seed = if member_of.is_none() { self.directory.open_seed()? } else { None };

        let found = CommandStream::find(&self.context, self.settings).await?;
        if found.is_none() && member_of.is_some() {
            return Err(Error::InvalidInput(format!(
                "{dir:?} belongs to a cluster, and NATS has no stream {name:?}. To found a new cluster from this store, remove {:?}",
                self.directory.membership_path()
            )));
        }
        if let Some(stream) = &found
            && seed.is_some()
            && CommandStream::cluster_of(stream)? != self.new_id
        {
            return Err(Error::InvalidInput(format!(
                "{dir:?} holds a store of its own, and the cluster {:?} exists. Give the node an empty directory",
                self.settings.name
            )));
        }

        let backups = Backups::open(&self.context, &name, self.settings.replicas).await?;
        let stream = match found {
            Some(stream) => stream,
            None => self.create_cluster(seed.as_ref(), &backups).await?,
        };
        let stream = CommandStream::new(self.context.client(), stream, self.settings)?;
        match member_of {
            None => self.directory.set_cluster(stream.cluster_id())?,
            Some(cluster) if cluster == *stream.cluster_id() => {}
            Some(_) => {
                return Err(Error::InvalidInput(format!(
                    "{dir:?} belongs to another cluster than the stream {name:?} does"
                )));
            }
        }
        Ok(Cluster { stream, backups })
    }

    /// Backs up the seed, if there is one, before it creates the stream. So no node can join a
    /// seeded cluster that has no backup to start from.
    async fn create_cluster(&self, seed: Option<&Store>, backups: &Backups) -> Result<Stream> {
        if let Some(store) = seed {
            save_progress(store, FIRST_AFTER_SEED).await?;
            let backup = BackupId { cluster: self.new_id.clone(), next: FIRST_AFTER_SEED };
            backups.upload(&backup, store).await?;
        } else if !backups.finished().await?.is_empty() {
            return Err(Error::Unavailable(format!(
                "NATS has backups of {:?} but not its stream, so this is no new cluster. Seed it from a store",
                stream_name(self.settings)
            )));
        }
        let first_sequence = seed.is_some().then_some(FIRST_AFTER_SEED);
        CommandStream::create(&self.context, self.settings, &self.new_id, first_sequence).await
    }
}

fn check_name(name: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_allowed) {
        return Err(Error::InvalidInput("a cluster's name is letters, digits, - and _".into()));
    }
    Ok(())
}

async fn connect(servers: &str, nats: ConnectOptions) -> Result<Client> {
    let servers = servers.split(',').map(parse_server).collect::<Result<Vec<_>>>()?;
    let nats = nats
        .name("sessiondb")
        .ping_interval(PING_INTERVAL)
        .connection_timeout(CALL_TIME)
        .reconnect_delay_callback(|attempts| {
            RECONNECT_PAUSE_STEP * attempts.min(MAX_RECONNECT_STEPS) as u32
        });
    let client = nats.connect(servers).await.map_err(cannot("connect to NATS"))?;
    if !client.is_server_compatible(2, 14, 0) {
        let version = client.server_info().version;
        return Err(Error::InvalidInput(format!(
            "nats-server is {version:?}, and must be 2.14 or newer"
        )));
    }
    Ok(client)
}

fn parse_server(url: &str) -> Result<ServerAddr> {
    match url.trim().parse::<ServerAddr>() {
        Ok(server) if !server.has_user_pass() => Ok(server),
        // The error does not repeat the URL, in case that has a password in it.
        _ => Err(Error::InvalidInput(
            "a NATS URL is nats://HOST:PORT or tls://HOST:PORT, with no user or password".into(),
        )),
    }
}
