//! The arguments that say which store, which session and which point in it.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use sessiondb::{Options, Point, SessionKey, Store};
use sessiondb_net::Connect;

#[derive(Args)]
pub struct StoreArg {
    /// The store's directory, or a server's URL
    #[arg(value_name = "DIR")]
    pub location: PathBuf,
}

impl StoreArg {
    /// Opens a store that exists. It changes nothing there, and keeps no application out.
    pub fn read(&self) -> Result<Store> {
        self.open(Connect::new().reader())
    }

    /// Opens a store that exists.
    pub fn write(&self) -> Result<Store> {
        self.open(Connect::new().create(false))
    }

    /// Opens a store that exists, without first deleting the sessions that have expired.
    pub fn write_keeping_expired(&self) -> Result<Store> {
        self.open(Connect::new().options(Options::new().keep_expired().create(false)))
    }

    pub fn open(&self, connect: Connect) -> Result<Store> {
        Ok(connect.open(&self.location)?)
    }
}

#[derive(Args)]
pub struct Owner {
    /// Only this app
    #[arg(long)]
    pub app: Option<String>,

    /// Only this user
    #[arg(long)]
    pub user: Option<String>,
}

impl Owner {
    pub fn apps(&self, store: &Store) -> Result<Vec<String>> {
        Ok(self.app.clone().map_or_else(|| store.apps().wait(), |app| Ok(vec![app]))?)
    }

    pub fn list(&self, app: &str) -> sessiondb::op::List {
        sessiondb::op::List { app: app.into(), user: self.user.clone(), ..Default::default() }
    }

    /// The one session with this id.
    pub fn find(&self, store: &Store, id: &str) -> Result<SessionKey> {
        if let (Some(app), Some(user)) = (&self.app, &self.user)
            && let Some(session) = store.get(&SessionKey::new(app, user, id)).last(0).wait()?
        {
            return Ok(session.key);
        }
        let mut keys = store.find(id).wait()?;
        keys.retain(|key| self.app.as_ref().is_none_or(|app| app == key.app()));
        keys.retain(|key| self.user.as_ref().is_none_or(|user| user == key.user()));
        match keys.as_slice() {
            [key] => Ok(key.clone()),
            [] => bail!("there is no session {id:?} here; `sessiondb ls` lists them"),
            _ => {
                let choices = keys
                    .iter()
                    .take(10)
                    .map(|key| format!("\n  --app {:?} --user {:?}", key.app(), key.user()));
                bail!(
                    "{} sessions have the id {id:?}; choose one with{}",
                    keys.len(),
                    String::from_iter(choices)
                )
            }
        }
    }
}

#[derive(Args)]
pub struct SessionArg {
    #[command(flatten)]
    pub store: StoreArg,

    /// The session's id. If several have it, add --app or --user
    pub session: String,

    #[command(flatten)]
    pub owner: Owner,
}

impl SessionArg {
    pub fn read(&self) -> Result<(Store, SessionKey)> {
        self.find(self.store.read()?)
    }

    pub fn write(&self) -> Result<(Store, SessionKey)> {
        self.find(self.store.write()?)
    }

    fn find(&self, store: Store) -> Result<(Store, SessionKey)> {
        let key = self.owner.find(&store, &self.session)?;
        Ok((store, key))
    }
}

#[derive(Args)]
#[group(multiple = false)]
pub struct PointArg {
    /// Just after the event at this position, as `show` numbers them
    #[arg(long, value_name = "POSITION")]
    at: Option<u64>,

    /// Just after the event with this id
    #[arg(long, value_name = "ID")]
    at_event: Option<String>,

    /// Just before this invocation
    #[arg(long, value_name = "ID")]
    before_invocation: Option<String>,

    /// Before the first event
    #[arg(long)]
    at_start: bool,
}

impl PointArg {
    pub fn point(self) -> Option<Point> {
        (self.at.map(Point::AfterPosition))
            .or(self.at_event.map(Point::AfterEvent))
            .or(self.before_invocation.map(Point::BeforeInvocation))
            .or(self.at_start.then_some(Point::Start))
    }
}
