//! adk-rust's [`SessionService`] on sessiondb.
//!
//! ```
//! # let dir = tempfile::tempdir().unwrap();
//! let sessions = std::sync::Arc::new(sessiondb_adk::Service::open(dir.path())?);
//! # Ok::<(), adk_core::AdkError>(())
//! ```

mod cancelled;
mod convert;
mod payload;

use std::{path::Path, sync::Arc};

use adk_core::{AdkError, ErrorComponent, Event, Result};
use adk_session::{
    AppendEventRequest, CreateRequest, DeleteRequest, GetRequest, ListRequest, Session,
    SessionService,
};
use async_trait::async_trait;
use sessiondb::{Call, Error, Point, SessionKey, Store, op};

use crate::{
    cancelled::CancelledWrites,
    convert::{failure, from_event, from_state, from_time, not_found, stored_id, to_session},
};

/// A durable session service.
///
/// If a call is dropped in mid-write, the next call through the service or a clone of it either sees
/// that write, or the write is never stored.
#[derive(Debug, Clone)]
pub struct Service {
    store: Store,
    cancelled: Arc<CancelledWrites>,
}

impl Service {
    /// Opens the store in a directory, creating both if need be.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(Store::open(dir).map_err(failure)?))
    }

    /// A service on a store that is open.
    pub fn new(store: Store) -> Self {
        Self { store, cancelled: Arc::default() }
    }

    async fn read<O: op::Operation>(&self, call: Call<O>) -> Result<O::Output> {
        self.cancelled.settle().await;
        call.await.map_err(failure)
    }

    async fn write<O: op::Operation>(&self, call: Call<O>) -> sessiondb::Result<O::Output> {
        self.cancelled.run(call.into_future()).await
    }

    /// The one session that has this id.
    async fn find(&self, id: &str) -> Result<SessionKey> {
        match &self.read(self.store.find(id)).await?[..] {
            [key] => Ok(key.clone()),
            [] => Err(not_found(format!("session not found: no session has the id {id:?}"))),
            keys => Err(AdkError::new(
                ErrorComponent::Session,
                adk_core::ErrorCategory::InvalidInput,
                "session.ambiguous_id",
                format!(
                    "ambiguous session_id {id:?}: {} sessions have it; name the app and the user too",
                    keys.len()
                ),
            )),
        }
    }

    async fn append(&self, key: &SessionKey, event: Event) -> Result<()> {
        if !event.llm_response.partial {
            self.write(self.store.append(key, from_event(event)?)).await.map_err(failure)?;
        }
        Ok(())
    }

    async fn session(&self, get: op::Get) -> Result<sessiondb::Session> {
        let key = get.key.clone();
        self.read(self.store.call(get)).await?.ok_or_else(|| {
            let [app, user, id] = [key.app(), key.user(), key.id()].map(str::escape_debug);
            not_found(format!("session '{id}' was not found for app '{app}' and user '{user}'"))
        })
    }

    async fn whole(&self, key: SessionKey) -> Result<Box<dyn Session>> {
        to_session(self.session(op::Get::whole(key)).await?)
    }
}

#[async_trait]
impl SessionService for Service {
    async fn create(&self, request: CreateRequest) -> Result<Box<dyn Session>> {
        request.try_app_name().and(request.try_user_id()).and(request.try_session_id())?;
        let CreateRequest { app_name: app, user_id: user, session_id, state } = request;
        let key = session_id.map_or_else(
            || SessionKey::generate(&app, &user),
            |id| SessionKey::new(&app, &user, &id),
        );
        let create = self.store.create(&key).state(from_state(&state)?);
        to_session(self.write(create).await.map_err(failure)?)
    }

    async fn get(&self, request: GetRequest) -> Result<Box<dyn Session>> {
        let key = SessionKey::new(&request.app_name, &request.user_id, &request.session_id);
        let limit = request.num_recent_events.map_or(op::Limit::All, op::Limit::Last);
        to_session(
            self.session(op::Get {
                limit,
                since: request.after.map(from_time),
                ..op::Get::whole(key)
            })
            .await?,
        )
    }

    async fn list(&self, request: ListRequest) -> Result<Vec<Box<dyn Session>>> {
        let (offset, limit) = (request.offset.unwrap_or(0), request.limit.unwrap_or(usize::MAX));
        let list = self.store.list(&request.app_name).user(&request.user_id).newest_first();
        let page = self.read(list.limit(offset.saturating_add(limit).max(1))).await?;
        page.sessions.into_iter().skip(offset).take(limit).map(to_session).collect()
    }

    async fn delete(&self, request: DeleteRequest) -> Result<()> {
        let key = SessionKey::new(&request.app_name, &request.user_id, &request.session_id);
        self.write(self.store.delete(&key)).await.map(drop).map_err(failure)
    }

    async fn append_event(&self, session_id: &str, event: Event) -> Result<()> {
        self.append(&self.find(session_id).await?, event).await
    }

    async fn append_event_for_identity(&self, request: AppendEventRequest) -> Result<()> {
        let id = &request.identity;
        self.append(
            &SessionKey::new(id.app_name.as_ref(), id.user_id.as_ref(), id.session_id.as_ref()),
            request.event,
        )
        .await
    }

    /// Erases the user's state too.
    async fn delete_all_sessions(&self, app_name: &str, user_id: &str) -> Result<()> {
        self.write(self.store.erase_user(app_name, user_id)).await.map(drop).map_err(failure)
    }

    async fn rewind(&self, session_id: &str, target_event_id: &str) -> Result<Box<dyn Session>> {
        let key = self.find(session_id).await?;
        let to = Point::AfterEvent(stored_id(target_event_id).into());
        match self.write(self.store.rewind(&key, to)).await {
            // Callers take `is_not_found` to mean that the session is missing.
            Err(Error::NotFound(what)) if what != key.to_string() => {
                Err(Error::InvalidInput(format!("target event not found: {target_event_id}")))
            }
            result => result,
        }
        .map_err(failure)?;
        self.whole(key).await
    }

    async fn rewind_steps(&self, session_id: &str, steps: usize) -> Result<Box<dyn Session>> {
        let key = self.find(session_id).await?;
        let limit = op::Limit::Last(steps.saturating_add(1));
        let sessiondb::Session { events, version, .. } =
            self.session(op::Get { limit, ..op::Get::whole(key.clone()) }).await?;
        if steps > events.len() {
            return Err(failure(Error::InvalidInput(format!(
                "rewind steps exceeds event count: {key} has fewer than {steps} events"
            ))));
        }
        if steps > 0 {
            let to = if steps == events.len() {
                Point::Start
            } else {
                Point::AfterPosition(events[0].position())
            };
            self.write(self.store.rewind(&key, to).if_version(version)).await.map_err(failure)?;
        }
        self.whole(key).await
    }

    async fn health_check(&self) -> Result<()> {
        let stopped = self.store.stats().await.map_err(failure)?.write_failure;
        stopped.map_or(Ok(()), |reason| Err(AdkError::session(reason)))
    }
}
