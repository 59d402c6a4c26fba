//! The arguments that say which store, which session and which point in it.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use sessiondb::{Options, Point, SessionKey, Store, Timestamp, op};
use sessiondb_langgraph::fit_id;
use sessiondb_net::Connect;

use crate::duration::{parse_moment, parse_start};

/// The most sessions that an error lists when several have the same id.
const MOST_CHOICES: usize = 10;

#[derive(Args)]
pub struct MemoryArg {
    /// About the most memory that the store keeps, if this process runs it [default: 256 MiB]
    #[arg(long, env = "SESSIONDB_MEMORY", value_name = "BYTES")]
    pub memory: Option<usize>,
}

impl MemoryArg {
    /// The default options, with this budget.
    pub fn options(&self) -> Options {
        self.memory
            .map_or_else(Options::new, |memory_bytes| Options::new().memory_bytes(memory_bytes))
    }
}

#[derive(Args)]
pub struct StoreArg {
    /// The store's directory, or a server's URL
    #[arg(value_name = "DIR")]
    pub location: PathBuf,

    #[command(flatten)]
    pub memory: MemoryArg,
}

impl StoreArg {
    /// Opens a store that exists. It changes no file, and does not keep an application from opening it.
    pub fn open_to_read(&self) -> Result<Store> {
        self.open(self.connect().reader())
    }

    /// Opens a store that exists.
    pub fn open_to_write(&self) -> Result<Store> {
        self.open(self.connect().create(false))
    }

    /// Opens a store that exists, without first deleting the sessions that have expired.
    pub fn open_keeping_expired(&self) -> Result<Store> {
        self.open(Connect::new().options(self.memory.options().keep_expired().create(false)))
    }

    pub fn open_or_create(&self) -> Result<Store> {
        self.open(self.connect())
    }

    fn connect(&self) -> Connect {
        Connect::new().options(self.memory.options())
    }

    fn open(&self, connect: Connect) -> Result<Store> {
        Ok(connect.open(&self.location)?)
    }
}

#[derive(Args)]
pub struct OwnerFilter {
    /// Only this app
    #[arg(long)]
    pub app: Option<String>,

    /// Only this user
    #[arg(long)]
    pub user: Option<String>,
}

impl OwnerFilter {
    /// The app that was given, or else all the apps.
    pub fn apps(&self, store: &Store) -> Result<Vec<String>> {
        match &self.app {
            Some(app) => Ok(vec![app.clone()]),
            None => Ok(store.apps().wait()?),
        }
    }

    /// The user that was given, or else all the users of `app`.
    pub fn users(&self, store: &Store, app: &str) -> Result<Vec<String>> {
        match &self.user {
            Some(user) => Ok(vec![user.clone()]),
            None => Ok(store.users(app).wait()?),
        }
    }

    /// The request that lists the matching sessions of `app`.
    pub fn list(&self, app: &str) -> op::List {
        let mut list = op::List::new(app);
        list.user = self.user.clone();
        list
    }

    /// The flags as they would be typed. `None` if neither was given.
    pub fn as_flags(&self) -> Option<String> {
        match (&self.app, &self.user) {
            (Some(app), Some(user)) => Some(owner_flags(app, user)),
            (Some(app), None) => Some(format!("--app {app:?}")),
            (None, Some(user)) => Some(format!("--user {user:?}")),
            (None, None) => None,
        }
    }

    /// The key of the only matching session that has this id.
    pub fn find(&self, store: &Store, id: &str) -> Result<SessionKey> {
        let id = &*fit_id(id);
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
                let choices: String = keys
                    .iter()
                    .take(MOST_CHOICES)
                    .map(|key| format!("\n  {}", owner_flags(key.app(), key.user())))
                    .collect();
                bail!("{} sessions have the id {id:?}; choose one with{choices}", keys.len())
            }
        }
    }
}

fn owner_flags(app: &str, user: &str) -> String {
    format!("--app {app:?} --user {user:?}")
}

#[derive(Args)]
pub struct TimeFilter {
    /// Only from this time on, such as 2027-01-09T14:30:00Z or '2h ago'
    #[arg(long, value_name = "TIME", value_parser = parse_start)]
    pub since: Option<Timestamp>,

    /// Only up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    pub until: Option<Timestamp>,
}

#[derive(Args)]
pub struct SessionArg {
    #[command(flatten)]
    pub store: StoreArg,

    /// The session's id. If several have it, add --app or --user
    pub session: String,

    #[command(flatten)]
    pub owner: OwnerFilter,
}

/// An open store, and the key of the session that the arguments name.
pub struct OpenSession {
    pub store: Store,
    pub key: SessionKey,
}

impl SessionArg {
    pub fn open_to_read(&self) -> Result<OpenSession> {
        self.find(self.store.open_to_read()?)
    }

    pub fn open_to_write(&self) -> Result<OpenSession> {
        self.find(self.store.open_to_write()?)
    }

    fn find(&self, store: Store) -> Result<OpenSession> {
        let key = self.owner.find(&store, &self.session)?;
        Ok(OpenSession { store, key })
    }
}

#[derive(Args)]
#[group(multiple = false)]
pub struct PointArg {
    /// Just after the event at this position, as `show` numbers them, or at a time such as 2027-01-09T14:30:00Z or '2h ago'
    #[arg(long, value_name = "POSITION|TIME", value_parser = parse_point)]
    at: Option<Point>,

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

fn parse_point(text: &str) -> Result<Point> {
    text.parse().map(Point::AfterPosition).or_else(|_| parse_moment(text).map(Point::Time))
}

impl PointArg {
    /// `None` if no flag was given. The command line allows at most one.
    pub fn point(&self) -> Option<Point> {
        if let Some(point) = &self.at {
            Some(point.clone())
        } else if let Some(id) = &self.at_event {
            Some(Point::AfterEvent(id.clone()))
        } else if let Some(id) = &self.before_invocation {
            Some(Point::BeforeInvocation(id.clone()))
        } else {
            self.at_start.then_some(Point::Start)
        }
    }
}
