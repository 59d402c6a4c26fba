//! Erases one person's data, and says what a store has that belongs to nobody.

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::json;
use sessiondb::Store;
use sessiondb_langgraph::fit_id;

use crate::{
    format::count,
    output::Output,
    target::StoreArg,
    threads::{UserKeyArg, convert_old_threads},
};

/// Delete a user's sessions, threads and user state, in one app or in all
#[derive(Args)]
#[command(
    override_usage = "sessiondb erase-user [OPTIONS] <DIR> <APP> <USER>\n       sessiondb erase-user [OPTIONS] <DIR> --all-apps <USER>"
)]
pub struct EraseUser {
    #[command(flatten)]
    store: StoreArg,

    /// The app
    #[arg(required_unless_present = "all_apps", requires = "user")]
    app: Option<String>,

    /// The user
    user: Option<String>,

    /// Erase this user in every app
    #[arg(long, value_name = "USER", conflicts_with = "app")]
    all_apps: Option<String>,

    #[command(flatten)]
    thread_owner: UserKeyArg,
}

/// What one app has of a person.
#[derive(Serialize)]
pub struct FoundInApp {
    pub app_name: String,
    pub sessions: u64,
    pub user_keys: u64,
}

impl FoundInApp {
    pub fn is_empty(&self) -> bool {
        self.sessions == 0 && self.user_keys == 0
    }

    pub fn describe(&self) -> String {
        format!(
            "{} and {} in the app {:?}",
            count(self.sessions, "session"),
            count(self.user_keys, "user key"),
            self.app_name
        )
    }
}

impl EraseUser {
    pub fn run(self, output: Output) -> Result<()> {
        let store = self.store.open_to_write()?;
        let (apps, user) = match (self.app, self.user, &self.all_apps) {
            (Some(app), Some(user), _) => (vec![app], user),
            (_, _, Some(user)) if !user.is_empty() => {
                // Until then their owners are known only to their checkpoints.
                convert_old_threads(&store, &self.thread_owner.user_key)?;
                (store.apps().wait()?, user.clone())
            }
            _ => bail!(
                "the user is empty, which stands for all data with no owner; name one app to erase that"
            ),
        };
        let mut erased = Vec::new();
        for app_name in apps.iter().cloned() {
            let user_keys = store.user_state(&app_name, &fit_id(&user)).wait()?.len() as u64;
            let sessions = store.erase_user(&app_name, &fit_id(&user)).wait()?;
            erased.extend(
                Some(FoundInApp { app_name, sessions, user_keys })
                    .filter(|found| !found.is_empty()),
            );
        }
        let unowned = apps_with_unowned_sessions(&store, &apps)?;
        let warning =
            describe_unowned(&unowned).map(|warning| format!("\n{warning}")).unwrap_or_default();
        let place = if self.all_apps.is_some() {
            "any app".into()
        } else {
            format!("the app {:?}", apps[0])
        };
        ensure!(!erased.is_empty(), "there is no user {user:?} in {place}{warning}");
        let erased_sessions: u64 = erased.iter().map(|found| found.sessions).sum();
        output.print(&json!({"erased_sessions": erased_sessions, "apps": erased, "apps_with_unowned_sessions": unowned}), || {
            let lines: String = erased.iter().map(|found| format!("Erased {}.\n", found.describe())).collect();
            format!("{lines}`sessiondb purge` removes their bytes now.{warning}")
        })
    }
}

/// Those of `apps` that have sessions whose user is empty.
pub fn apps_with_unowned_sessions(store: &Store, apps: &[String]) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for app in apps {
        if !store.list(app).user("").limit(1).wait()?.sessions.is_empty() {
            found.push(app.clone());
        }
    }
    Ok(found)
}

/// `None` if there are no such apps.
pub fn describe_unowned(apps: &[String]) -> Option<String> {
    let names = apps
        .iter()
        .map(|app| format!("{app:?}"))
        .reduce(|names, name| format!("{names}, {name}"))?;
    Some(format!(
        "These apps have sessions with no owner, which may be this person's too: {names}. `sessiondb ls --user ''` lists them."
    ))
}
