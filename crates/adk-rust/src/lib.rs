//! adk-rust's [`SessionService`] on sessiondb.
//!
//! ```
//! # let dir = tempfile::tempdir().unwrap();
//! let sessions = std::sync::Arc::new(sessiondb_adk::Service::open(dir.path())?);
//! # Ok::<(), adk_core::AdkError>(())
//! ```

mod convert;

use std::path::Path;

use adk_core::{AdkError, ErrorComponent, Event, Result};
use adk_session::{
    AppendEventRequest, CreateRequest, DeleteRequest, GetRequest, ListRequest, Session,
    SessionService,
};
use async_trait::async_trait;
use sessiondb::{Point, SessionKey, Store, op};

use crate::convert::{failure, from_event, from_state, from_time, not_found, to_session};

/// A durable session service.
#[derive(Debug, Clone)]
pub struct Service {
    store: Store,
}

impl Service {
    /// Opens the store in a directory, creating both if need be.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(Store::open(dir).map_err(failure)?))
    }

    /// A service on a store that is open.
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    /// The one session that has this id.
    async fn find(&self, id: &str) -> Result<SessionKey> {
        match &self.store.find(id).await.map_err(failure)?[..] {
            [key] => Ok(key.clone()),
            [] => Err(not_found(format!("session {id:?} does not exist"))),
            keys => Err(AdkError::new(
                ErrorComponent::Session,
                adk_core::ErrorCategory::InvalidInput,
                "session.ambiguous_id",
                format!(
                    "{} sessions have the id {id:?}; name the app and the user too",
                    keys.len()
                ),
            )),
        }
    }

    async fn append(&self, key: &SessionKey, event: Event) -> Result<()> {
        if !event.llm_response.partial {
            self.store.append(key, from_event(event)?).await.map_err(failure)?;
        }
        Ok(())
    }

    async fn read(&self, get: op::Get) -> Result<sessiondb::Session> {
        let missing = not_found(format!("{} does not exist", get.key));
        self.store.call(get).await.map_err(failure)?.ok_or(missing)
    }

    async fn whole(&self, key: SessionKey) -> Result<Box<dyn Session>> {
        to_session(self.read(op::Get::whole(key)).await?)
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
        to_session(self.store.create(&key).state(from_state(&state)?).await.map_err(failure)?)
    }

    async fn get(&self, request: GetRequest) -> Result<Box<dyn Session>> {
        let key = SessionKey::new(&request.app_name, &request.user_id, &request.session_id);
        let limit = request.num_recent_events.map_or(op::Limit::All, op::Limit::Last);
        to_session(
            self.read(op::Get {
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
        let page = list.limit(offset.saturating_add(limit).max(1)).await.map_err(failure)?;
        page.sessions.into_iter().skip(offset).take(limit).map(to_session).collect()
    }

    async fn delete(&self, request: DeleteRequest) -> Result<()> {
        let key = SessionKey::new(&request.app_name, &request.user_id, &request.session_id);
        self.store.delete(&key).await.map(drop).map_err(failure)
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
        self.store.erase_user(app_name, user_id).await.map(drop).map_err(failure)
    }

    async fn rewind(&self, session_id: &str, target_event_id: &str) -> Result<Box<dyn Session>> {
        let key = self.find(session_id).await?;
        self.store
            .rewind(&key, Point::AfterEvent(target_event_id.into()))
            .await
            .map_err(failure)?;
        self.whole(key).await
    }

    async fn rewind_steps(&self, session_id: &str, steps: usize) -> Result<Box<dyn Session>> {
        let key = self.find(session_id).await?;
        let limit = op::Limit::Last(steps.saturating_add(1));
        let sessiondb::Session { events, version, .. } =
            self.read(op::Get { limit, ..op::Get::whole(key.clone()) }).await?;
        if steps > events.len() {
            return Err(failure(sessiondb::Error::InvalidInput(format!(
                "{key} has fewer than {steps} events"
            ))));
        }
        if steps > 0 {
            let to = if steps == events.len() {
                Point::Start
            } else {
                Point::AfterPosition(events[0].position())
            };
            self.store.rewind(&key, to).if_version(version).await.map_err(failure)?;
        }
        self.whole(key).await
    }

    async fn health_check(&self) -> Result<()> {
        let stopped = self.store.stats().await.map_err(failure)?.write_failure;
        stopped.map_or(Ok(()), |reason| Err(AdkError::session(reason)))
    }
}
