//! adk-rust's [`SessionService`] on sessiondb.
//!
//! ```
//! # let dir = tempfile::tempdir().unwrap();
//! let sessions = std::sync::Arc::new(sessiondb_adk::Service::open(dir.path())?);
//! # Ok::<(), adk_core::AdkError>(())
//! ```

mod cancelled;
mod convert;
mod error;
mod payload;
mod session;

use std::{path::Path, sync::Arc};

use adk_core::{AdkError, Event, Result};
use adk_session::{
    AppendEventRequest, CreateRequest, DeleteRequest, GetRequest, ListRequest, Session,
    SessionService,
};
use async_trait::async_trait;
use sessiondb::{Call, Error, Point, SessionKey, Store, op};

use crate::{
    cancelled::CancelledWrites,
    convert::{stored_id, to_store_event, to_store_state, to_store_time},
    error::{ambiguous_id, not_found, to_adk_error},
    session::to_adk_session,
};

/// A durable session service.
///
/// A call may be dropped while it is writing. Either the next call through the service, or a clone of
/// it, sees that write, or the write is never stored.
#[derive(Debug, Clone)]
pub struct Service {
    store: Store,
    cancelled: Arc<CancelledWrites>,
}

impl Service {
    /// Opens the store in a directory, creating both if need be.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(Store::open(dir).map_err(to_adk_error)?))
    }

    /// A service on a store that is open.
    pub fn new(store: Store) -> Self {
        Self { store, cancelled: Arc::default() }
    }

    async fn read<O: op::Operation>(&self, call: Call<O>) -> Result<O::Output> {
        self.cancelled.finish_all().await;
        call.await.map_err(to_adk_error)
    }

    async fn write<O: op::Operation>(&self, call: Call<O>) -> sessiondb::Result<O::Output> {
        self.cancelled.run(call.into_future()).await
    }

    /// The key of the one session that has this id. Some of adk-rust's calls give no app or user.
    async fn find_key(&self, id: &str) -> Result<SessionKey> {
        match &self.read(self.store.find(id)).await?[..] {
            [key] => Ok(key.clone()),
            [] => Err(not_found(format!("session not found: no session has the id {id:?}"))),
            keys => Err(ambiguous_id(id, keys.len())),
        }
    }

    async fn append(&self, key: &SessionKey, event: Event) -> Result<()> {
        if !event.llm_response.partial {
            self.write(self.store.append(key, to_store_event(event)?))
                .await
                .map_err(to_adk_error)?;
        }
        Ok(())
    }

    /// Fails if the session does not exist.
    async fn get_existing(&self, get: op::Get) -> Result<sessiondb::Session> {
        let key = get.key.clone();
        self.read(self.store.call(get)).await?.ok_or_else(|| {
            let [app, user, id] = [key.app(), key.user(), key.id()].map(str::escape_debug);
            not_found(format!("session '{id}' was not found for app '{app}' and user '{user}'"))
        })
    }

    async fn get_whole(&self, key: SessionKey) -> Result<Box<dyn Session>> {
        to_adk_session(self.get_existing(op::Get::new(key)).await?)
    }
}

#[async_trait]
impl SessionService for Service {
    async fn create(&self, request: CreateRequest) -> Result<Box<dyn Session>> {
        // These fail if adk-rust does not allow the id.
        request.try_app_name()?;
        request.try_user_id()?;
        request.try_session_id()?;
        let CreateRequest { app_name: app, user_id: user, session_id, state } = request;
        let key = match session_id {
            Some(id) => SessionKey::new(&app, &user, &id),
            None => SessionKey::generate(&app, &user),
        };
        let create = self.store.create(&key).state(to_store_state(&state)?);
        to_adk_session(self.write(create).await.map_err(to_adk_error)?)
    }

    async fn get(&self, request: GetRequest) -> Result<Box<dyn Session>> {
        let key = SessionKey::new(&request.app_name, &request.user_id, &request.session_id);
        let mut get = op::Get::new(key);
        get.limit = request.num_recent_events.map_or(op::Limit::All, op::Limit::Last);
        get.since = request.after.map(to_store_time);
        to_adk_session(self.get_existing(get).await?)
    }

    async fn list(&self, request: ListRequest) -> Result<Vec<Box<dyn Session>>> {
        let offset = request.offset.unwrap_or(0);
        let limit = request.limit.unwrap_or(usize::MAX);
        let list = self.store.list(&request.app_name).user(&request.user_id).newest_first();
        let page = self.read(list.limit(offset.saturating_add(limit).max(1))).await?;
        page.sessions.into_iter().skip(offset).take(limit).map(to_adk_session).collect()
    }

    async fn delete(&self, request: DeleteRequest) -> Result<()> {
        let key = SessionKey::new(&request.app_name, &request.user_id, &request.session_id);
        self.write(self.store.delete(&key)).await.map(drop).map_err(to_adk_error)
    }

    async fn append_event(&self, session_id: &str, event: Event) -> Result<()> {
        self.append(&self.find_key(session_id).await?, event).await
    }

    async fn append_event_for_identity(&self, request: AppendEventRequest) -> Result<()> {
        let id = &request.identity;
        let key =
            SessionKey::new(id.app_name.as_ref(), id.user_id.as_ref(), id.session_id.as_ref());
        self.append(&key, request.event).await
    }

    /// Erases the user's state too.
    async fn delete_all_sessions(&self, app_name: &str, user_id: &str) -> Result<()> {
        self.write(self.store.erase_user(app_name, user_id)).await.map(drop).map_err(to_adk_error)
    }

    async fn rewind(&self, session_id: &str, target_event_id: &str) -> Result<Box<dyn Session>> {
        let key = self.find_key(session_id).await?;
        let to = Point::AfterEvent(stored_id(target_event_id).into());
        match self.write(self.store.rewind(&key, to)).await {
            Ok(_) => self.get_whole(key).await,
            // The event is missing. That must not be a "not found" error, which callers take to
            // mean that the session is missing.
            Err(Error::NotFound(what)) if what != key.to_string() => {
                let message = format!("target event not found: {target_event_id}");
                Err(to_adk_error(Error::InvalidInput(message)))
            }
            Err(error) => Err(to_adk_error(error)),
        }
    }

    async fn rewind_steps(&self, session_id: &str, steps: usize) -> Result<Box<dyn Session>> {
        let key = self.find_key(session_id).await?;
        // One event more than is removed is read, because the rewind goes to just after that one.
        let mut get = op::Get::new(key.clone());
        get.limit = op::Limit::Last(steps.saturating_add(1));
        let sessiondb::Session { events, version, .. } = self.get_existing(get).await?;
        if steps > events.len() {
            return Err(to_adk_error(Error::InvalidInput(format!(
                "rewind steps exceeds event count: {key} has fewer than {steps} events"
            ))));
        }
        if steps > 0 {
            let to = if steps == events.len() {
                Point::Start
            } else {
                Point::AfterPosition(events[0].position())
            };
            self.write(self.store.rewind(&key, to).if_version(version))
                .await
                .map_err(to_adk_error)?;
        }
        self.get_whole(key).await
    }

    async fn health_check(&self) -> Result<()> {
        match self.store.stats().await.map_err(to_adk_error)?.write_failure {
            Some(reason) => Err(AdkError::session(reason)),
            None => Ok(()),
        }
    }
}
