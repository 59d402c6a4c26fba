//! What the commands have to know about LangGraph's threads.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use sessiondb::{Session, SessionKey, Store};
use sessiondb_langgraph::{App, Caller, DEFAULT_USER_KEY, Thread, is_thread, old_threads};

use crate::{
    format::count,
    output::{self, Output, progress_bar},
    target::StoreArg,
};

#[derive(Args)]
pub struct UserKeyArg {
    /// The key of a LangGraph checkpoint's metadata that names its thread's owner
    #[arg(long, value_name = "KEY", default_value = DEFAULT_USER_KEY)]
    pub user_key: String,
}

/// Convert all the LangGraph threads that sessiondb 0.1.0 stored
///
/// A saver also converts each thread when it first uses it.
#[derive(Args)]
pub struct Migrate {
    #[command(flatten)]
    store: StoreArg,

    #[command(flatten)]
    owner: UserKeyArg,
}

impl Migrate {
    pub fn run(self, output: Output) -> Result<()> {
        let converted = convert_old_threads(&self.store.open_to_write()?, &self.owner.user_key)?;
        output.print(&json!({"converted_threads": converted}), || {
            format!("Converted {}.", count(converted, "thread"))
        })
    }
}

/// Returns how many there were.
pub fn convert_old_threads(store: &Store, user_key: &str) -> Result<u64> {
    Caller::block_on(store.clone(), async |caller| {
        let (threads, bar) = (old_threads(&caller).await?, progress_bar("Converting threads"));
        bar.set_length(threads.len() as u64);
        for old in bar.wrap_iter(threads.iter()) {
            Thread::new(caller.clone(), App::new(&old.app, user_key), &old.thread_id)
                .exists()
                .await?;
        }
        Ok(threads.len() as u64)
    })
}

/// A command that only reads cannot convert old threads, so it says how to.
pub fn warn_of_old_threads(store: &Store) {
    // The command's own reads report any failure.
    let threads = Caller::block_on(store.clone(), async |caller| old_threads(&caller).await)
        .unwrap_or_default();
    if !threads.is_empty() {
        output::warn(&format!(
            "this store has {} as 0.1.0 stored them, in parts and with no owner; `sessiondb migrate` converts them",
            count(threads.len() as u64, "LangGraph thread")
        ));
    }
}

/// Whether the store has a thread under this key.
pub fn has_thread(store: &Store, key: &SessionKey) -> sessiondb::Result<bool> {
    Caller::block_on(store.clone(), async |caller| {
        sessiondb_langgraph::has_thread(&caller, key).await
    })
}

/// If this is a thread, any session of another user that has its id. A saver could not tell the two apart.
pub fn other_owners_session(store: &Store, session: &Session) -> Result<Option<SessionKey>> {
    let own = &session.key;
    let same_id = if is_thread(session) { store.find(own.id()).wait()? } else { Vec::new() };
    Ok(same_id.into_iter().find(|key| key.app() == own.app() && key != own))
}
