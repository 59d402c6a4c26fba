//! The commands that change sessions.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{json, value::RawValue};
use sessiondb::{Json, Retention, Scope, State, Ttl, adk, op};
use sessiondb_langgraph::{self as langgraph, Caller};

use crate::{
    duration::parse_duration,
    format::retention,
    input::{listed, text},
    output::Output,
    target::{OpenSession, OwnerFilter, PointArg, SessionArg, StoreArg},
    threads::has_thread,
    threads::other_owners_session,
};

/// Set and remove state keys, in any scope, without disturbing a running turn
#[derive(Args)]
#[command(
    after_help = r#"Example: sessiondb patch ./sessions trip-1 --set 'user:units="°F"' --remove draft"#
)]
pub struct Patch {
    #[command(flatten)]
    session: SessionArg,

    /// A key and its value in JSON
    #[arg(long, value_name = "KEY=JSON", required_unless_present = "remove", value_parser = parse_assignment)]
    set: Vec<(String, Json)>,

    /// A key to remove
    #[arg(long, value_name = "KEY")]
    remove: Vec<String>,
}

fn parse_assignment(text: &str) -> Result<(String, Json)> {
    let (key, value) = text.split_once('=').context("it must be KEY=JSON")?;
    let value = Json::parse(value)
        .context(r#"the value must be JSON, so text needs quotes: 'KEY="text"'"#)?;
    Ok((key.into(), value))
}

impl Patch {
    pub fn run(self, output: Output) -> Result<()> {
        for (name, _) in &self.set {
            ensure!(
                Scope::of(name) != Scope::Temp,
                "{name:?} cannot be set, since temp: keys are never stored"
            );
            ensure!(!self.remove.contains(name), "{name:?} cannot be both set and removed");
        }
        let OpenSession { store, key } = self.session.open_to_write()?;
        let mut names = self.set.iter().map(|(name, _)| name).chain(&self.remove);
        ensure!(
            names.all(|name| Scope::of(name).is_shared()) || !has_thread(&store, &key)?,
            "{key} is a LangGraph thread, whose channels only the graph's `update_state` can change"
        );
        let mut patch = op::Patch::new(key);
        patch.set = State::from_iter(self.set);
        patch.remove = self.remove;
        output.print_change("Patched", &store.call(patch).wait()?)
    }
}

/// Cut a session's history back to a point, and restore its own state to what it was there
#[derive(Args)]
#[command(mut_group("PointArg", |group| group.required(true)))]
pub struct Rewind {
    #[command(flatten)]
    session: SessionArg,

    #[command(flatten)]
    point: PointArg,
}

impl Rewind {
    pub fn run(self, output: Output) -> Result<()> {
        let to = self.point.point().expect("the command line requires one");
        let OpenSession { store, key } = self.session.open_to_write()?;
        let rewound =
            Caller::block_on(store, async |caller| langgraph::rewind(&caller, &key, &to).await)?;
        output.print_change("Rewound", &rewound)
    }
}

/// Rewind a session to just before its last event
#[derive(Args)]
pub struct Pop {
    #[command(flatten)]
    session: SessionArg,
}

impl Pop {
    pub fn run(self, output: Output) -> Result<()> {
        let OpenSession { store, key } = self.session.open_to_write()?;
        let event = store.pop(&key).wait()?.with_context(|| format!("{key} has no events"))?;
        let json = RawValue::from_string(adk::event_json(&event, adk::Case::Snake))?;
        output.print(&json, || format!("Removed event {:?} from {key}.", event.id()))
    }
}

/// Branch a session into a new id, now or at a point
#[derive(Args)]
pub struct Fork {
    #[command(flatten)]
    session: SessionArg,

    /// The id of the new session
    new_id: String,

    /// Give the new session to this user. They get none of the first user's `user:` keys
    #[arg(long, value_name = "USER")]
    to_user: Option<String>,

    #[command(flatten)]
    point: PointArg,
}

impl Fork {
    pub fn run(self, output: Output) -> Result<()> {
        let OpenSession { store, key } = self.session.open_to_write()?;
        let mut fork = op::Fork::new(key, &self.new_id);
        fork.new_user = self.to_user;
        fork.at = self.point.point();
        let forked = Caller::block_on(store, async |caller| langgraph::fork(&caller, fork).await)?;
        output.print_change("Created", &forked)
    }
}

/// Put back a session that `show --json` saved. Shared state is left alone
#[derive(Args)]
pub struct Restore {
    #[command(flatten)]
    store: StoreArg,

    /// The saved session, or - for standard input
    file: PathBuf,
}

impl Restore {
    pub fn run(self, output: Output) -> Result<()> {
        let saved = text::read_session(&self.file).with_context(|| format!("{:?}", self.file))?;
        let store = self.store.open_to_write()?;
        if let Some(other) = other_owners_session(&store, &saved)? {
            bail!("{other} has the id of this thread; delete it first");
        }
        if saved.event_count() == 0
            && let Some(stored) = store.get(&saved.key).wait()?
        {
            listed::check_keeps_history(&saved, &stored)?;
        }
        output.print_change("Restored", &store.put(saved).wait()?)
    }
}

/// Set how long sessions may go without a write before they are deleted
#[derive(Args)]
#[command(
    after_help = "Examples:\n  sessiondb ttl ./sessions 30d\n  sessiondb ttl ./sessions 90d --app support --from-update --user-keys\n  sessiondb ttl ./sessions never --session trip-1"
)]
pub struct SetTtl {
    #[command(flatten)]
    store: StoreArg,

    /// A length of time such as 12h or 30d, or `never`, or for one session or app, `default`
    #[arg(value_parser = parse_ttl)]
    ttl: Ttl,

    /// Set it for this session, and not as the store's default
    #[arg(long, value_name = "ID")]
    session: Option<String>,

    #[command(flatten)]
    owner: OwnerFilter,

    /// With --app: count from each session's own last update, even if that was before an import or before now
    #[arg(long, requires = "app", conflicts_with = "session")]
    from_update: bool,

    /// With --app: also remove the `user:` keys of a user who has no sessions left and has been idle as long
    #[arg(long, requires = "app", conflicts_with = "session")]
    user_keys: bool,
}

fn parse_ttl(text: &str) -> Result<Ttl> {
    Ok(match text {
        "never" => Ttl::Never,
        "default" => Ttl::Default,
        // Whoever gives a bare number probably means days. Taken as seconds, it would soon delete
        // every session.
        _ if text.parse::<f64>().is_ok() => bail!("give a unit, as in {text}s, {text}h or {text}d"),
        _ => Ttl::Idle(parse_duration(text)?),
    })
}

impl SetTtl {
    pub fn run(self, output: Output) -> Result<()> {
        let store = self.store.open_keeping_expired()?;
        if let Some(id) = &self.session {
            let key = self.owner.find(&store, id)?;
            let session = store.set_ttl(&key, self.ttl).wait()?;
            return output.print_change("Set the time to live of", &session);
        }
        ensure!(
            self.owner.user.is_none(),
            "--user needs --session: a default is an app's or the whole store's"
        );
        if let Some(app) = &self.owner.app {
            let set = Retention {
                ttl: self.ttl,
                from_update: self.from_update,
                user_keys: self.user_keys,
            };
            store.set_retention(app, set).wait()?;
            return output.print(&json!({"app_name": app, "retention": set}), || {
                format!("In the app {app:?}, {}.", retention(set))
            });
        }
        ensure!(
            self.ttl != Ttl::Default,
            "`default` needs --session or --app; for the whole store, give a length of time or `never`"
        );
        store.set_default_ttl(self.ttl).wait()?;
        let seconds = self.ttl.idle().map(|idle| idle.as_secs_f64());
        output.print(&json!({"default_ttl_seconds": seconds}), || match seconds {
            Some(seconds) => format!("Sessions now expire after {seconds} s without a write."),
            None => "Only sessions with a time to live of their own now expire.".into(),
        })
    }
}

/// Delete a session. The shared state that it wrote stays
#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    session: SessionArg,
}

impl Delete {
    pub fn run(self, output: Output) -> Result<()> {
        let OpenSession { store, key } = self.session.open_to_write()?;
        ensure!(store.delete(&key).wait()?, "{key} has just been deleted, or has expired");
        output.print(&json!({"deleted": true}), || format!("Deleted {key}."))
    }
}
