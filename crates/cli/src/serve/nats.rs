//! The settings that make a server a node of a cluster.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use sessiondb::Store;
use sessiondb_replica::{ConnectOptions, Settings};

#[derive(Args)]
#[command(next_help_heading = "Replication")]
pub struct Nats {
    /// Be a node of a cluster on these NATS servers, with commas between. A new cluster starts
    /// with the sessions that DIR has
    #[arg(long, env = "SESSIONDB_NATS", value_name = "URL", hide_env_values = true)]
    nats: Option<String>,
    /// The cluster's name. Each cluster has a stream of its own
    #[arg(
        long,
        env = "SESSIONDB_CLUSTER",
        value_name = "NAME",
        default_value = "default",
        requires = "nats"
    )]
    cluster: String,
    /// How many NATS servers keep the stream, if this node creates it
    #[arg(long, env = "SESSIONDB_REPLICAS", value_name = "COUNT", default_value_t = 3, requires = "nats", value_parser = value_parser!(u8).range(1..=5))]
    replicas: u8,
    /// Answer reads at once, though this node may be behind
    #[arg(long, env = "SESSIONDB_STALE_READS", requires = "nats")]
    stale_reads: bool,
    /// Back up and trim when the stream is this large, or as large as the store if that is more
    #[arg(long, env = "SESSIONDB_TRIM_AFTER", value_name = "BYTES", default_value_t = Settings::default().trim_after_bytes, requires = "nats")]
    trim_after: u64,
    /// The user to log in to NATS as
    #[arg(long, env = "SESSIONDB_NATS_USER", value_name = "NAME", requires_all = ["nats", "nats_password"])]
    nats_user: Option<String>,
    /// That user's password. Other users can see a flag, so prefer the variable
    #[arg(
        long,
        env = "SESSIONDB_NATS_PASSWORD",
        value_name = "PASSWORD",
        hide_env_values = true,
        requires = "nats_user"
    )]
    nats_password: Option<String>,
    /// A NATS credentials file, with a JWT and its seed
    #[arg(
        long,
        env = "SESSIONDB_NATS_CREDS",
        value_name = "FILE",
        requires = "nats",
        conflicts_with = "nats_user"
    )]
    nats_creds: Option<PathBuf>,
    /// The certificates to trust for NATS, in PEM. With it, TLS is required
    #[arg(long, env = "SESSIONDB_NATS_CA", value_name = "FILE", requires = "nats")]
    nats_ca: Option<PathBuf>,
    /// This node's certificate for NATS, in PEM
    #[arg(long, env = "SESSIONDB_NATS_CERT", value_name = "FILE", requires_all = ["nats", "nats_key"])]
    nats_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "SESSIONDB_NATS_KEY", value_name = "FILE", requires = "nats_cert")]
    nats_key: Option<PathBuf>,
}

impl Nats {
    /// Joins the cluster, and returns the store of this node. `None` if `--nats` was not given.
    pub async fn join(
        &self,
        dir: &Path,
        purge_after: Duration,
        memory_bytes: Option<usize>,
    ) -> Result<Option<Store>> {
        let Some(servers) = &self.nats else { return Ok(None) };
        let mut settings = Settings::default();
        settings.name = self.cluster.clone();
        settings.replicas = self.replicas.into();
        settings.stale_reads = self.stale_reads;
        settings.trim_after_bytes = self.trim_after;
        settings.purge_after = purge_after;
        settings.memory_bytes = memory_bytes;
        let options = self.connect_options().await?;
        Ok(Some(sessiondb_replica::join(dir, servers, options, settings).await?))
    }

    async fn connect_options(&self) -> Result<ConnectOptions> {
        let mut options = ConnectOptions::new();
        if let Some((user, password)) = self.nats_user.clone().zip(self.nats_password.clone()) {
            options = options.user_and_password(user, password);
        }
        if let Some(path) = &self.nats_creds {
            options = options.credentials_file(path).await.with_context(|| format!("{path:?}"))?;
        }
        if let Some(path) = self.nats_ca.clone() {
            options = options.add_root_certificates(path).require_tls(true);
        }
        if let Some((certificate, key)) = self.nats_cert.clone().zip(self.nats_key.clone()) {
            options = options.add_client_certificate(certificate, key).require_tls(true);
        }
        Ok(options)
    }
}
