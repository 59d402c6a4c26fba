//! Finds a thread's session, which LangGraph names by its id alone.

use std::sync::Arc;

use sessiondb::{Error, Result, Session, SessionKey, op};

use crate::{
    cache::{Cache, Place},
    caller::Caller,
    flags, format1,
    ids::fit_id,
    pieces::PieceId,
};

/// The threads of one app in one store, with what this process remembers of them.
pub struct App {
    pub(crate) name: String,
    user_key: String,
    cache: Cache,
}

impl App {
    /// `user_key` names the owner in the metadata of a thread that 0.1.0 stored.
    pub fn new(name: &str, user_key: &str) -> Arc<Self> {
        Arc::new(Self { name: name.into(), user_key: user_key.into(), cache: Cache::new() })
    }
}

/// One thread, which need not exist.
pub struct Thread {
    pub(crate) caller: Caller,
    pub(crate) app: Arc<App>,
    pub(crate) id: String,
    pub(crate) session_id: String,
}

impl Thread {
    /// The thread with this id.
    pub fn new(caller: Caller, app: Arc<App>, id: &str) -> Self {
        Self { caller, app, id: id.into(), session_id: fit_id(id).into() }
    }

    /// Whether it exists. If 0.1.0 stored it, this converts it, as every other use does.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.read_place().await?.is_some())
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.app.cache
    }

    /// The key that the thread has with this owner.
    pub(crate) fn key_with(&self, owner: &str) -> SessionKey {
        SessionKey::new(&self.app.name, &fit_id(owner), &self.session_id)
    }

    /// Reads the thread's session, with the events that `select` asks for.
    pub(crate) async fn read(&self, select: impl Fn(&mut op::Get)) -> Result<Option<Session>> {
        loop {
            let key = match self.cache().place(&self.session_id) {
                Some(place) => Some(place.key),
                None => self.find().await?,
            };
            let Some(key) = key else { return Ok(None) };
            let mut get = op::Get::new(key);
            select(&mut get);
            let Some(session) = self.caller.call(get).await? else {
                // It has been deleted, or has been given an owner.
                self.cache().forget(&self.session_id);
                continue;
            };
            if session.state.get(flags::HAS_OLD_SESSIONS).is_some() {
                self.finish_converting(&session.key).await?;
            }
            if flags::is_thread(&session) {
                self.cache().add(&Place { key: session.key.clone(), version: session.version });
            }
            return Ok(Some(session));
        }
    }

    /// Reads the session with its last event. It fails if that session is something other than a thread.
    pub(crate) async fn read_place(&self) -> Result<Option<Session>> {
        let Some(session) = self.read(|get| get.limit = op::Limit::Last(1)).await? else {
            return Ok(None);
        };
        // A large first write sends its pieces ahead of the event that marks the session as a thread.
        let is_unmarked = session.events.iter().all(|event| PieceId::of_event(event).is_some());
        if !flags::is_thread(&session) && !is_unmarked {
            return Err(Error::InvalidInput(format!(
                "{} is not a LangGraph thread; give the saver an app of its own",
                session.key
            )));
        }
        Ok(Some(session))
    }

    async fn find(&self) -> Result<Option<SessionKey>> {
        loop {
            let mut keys = self.caller.call(op::Find::new(&self.session_id)).await?;
            keys.retain(|key| key.app() == self.app.name);
            if let [first, second, ..] = &keys[..] {
                return Err(Error::InvalidInput(format!(
                    "a thread is found by its id alone, but both {first} and {second} have this one; delete one of them"
                )));
            }
            let App { name, user_key, .. } = &*self.app;
            if !keys.is_empty() || !format1::convert(&self.caller, name, &self.id, user_key).await?
            {
                return Ok(keys.pop());
            }
        }
    }

    async fn finish_converting(&self, key: &SessionKey) -> Result<()> {
        format1::delete_old_sessions(&self.caller, &self.app.name, &self.id).await?;
        let mut patch = op::Patch::new(key.clone());
        patch.remove.push(flags::HAS_OLD_SESSIONS.into());
        match self.caller.call(patch).await {
            Ok(_) | Err(Error::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
