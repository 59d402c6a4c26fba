//! A copy of a store that is built from nothing but its change feed.

use std::collections::BTreeMap;

use sessiondb::{
    Error, Event, FeedAction, FeedChange, FeedCursor, Scope, SessionKey, State, Store, StoredPatch,
    op,
};

use crate::Failure;

/// Follows the change feed, and checks each change against what came before it.
#[derive(Debug, Clone, Default)]
pub struct Mirror {
    /// The app that it follows, if only one.
    app: Option<String>,
    cursor: Option<FeedCursor>,
    sessions: BTreeMap<SessionKey, MirroredSession>,
    /// By app, and by user or `None` for the app's own.
    shared: BTreeMap<(String, Option<String>), State>,
    /// How often it has been told to start again.
    pub restart_count: u64,
}

#[derive(Debug, Clone, PartialEq)]
struct MirroredSession {
    incarnation: u64,
    events: Vec<(u64, Event)>,
    patches: Vec<StoredPatch>,
}

impl MirroredSession {
    fn last_position(&self) -> u64 {
        let of_patches =
            self.patches.iter().filter(|patch| !patch.is_initial).map(|patch| patch.position);
        self.events.iter().map(|(position, _)| *position).chain(of_patches).max().unwrap_or(0)
    }

    fn own_state(&self) -> State {
        let of_events =
            self.events.iter().map(|(position, event)| (*position, &[][..], event.state_delta()));
        let of_patches = self
            .patches
            .iter()
            .map(|patch| (patch.position, &patch.removed[..], patch.set.clone()));
        let mut steps: Vec<_> = of_patches.chain(of_events).collect();
        steps.sort_by_key(|(position, ..)| *position);
        steps.into_iter().fold(State::new(), |mut state, (_, removed, set)| {
            removed.iter().for_each(|key| drop(state.remove(key)));
            state.merged(&set.scope(Scope::Session))
        })
    }
}

impl Mirror {
    /// A mirror of one app.
    pub fn of_app(app: &str) -> Self {
        Self { app: Some(app.into()), ..Self::default() }
    }

    /// Reads a page, and takes its first `count` changes. Returns whether it has caught up.
    pub fn read(
        &mut self,
        store: &Store,
        limit: Option<usize>,
        count: usize,
    ) -> Result<bool, Failure> {
        let mut request = op::Changes::default();
        (request.app, request.limit) = (self.app.clone(), limit);
        request.after = self
            .cursor
            .as_ref()
            .map(|cursor| cursor.to_string().parse())
            .transpose()
            .map_err(text)?;
        let page = match store.call(request).wait() {
            Err(Error::StaleCursor(_)) => {
                let restart_count = self.restart_count + 1;
                *self = Self { app: self.app.take(), restart_count, ..Self::default() };
                return Ok(false);
            }
            page => page.map_err(text)?,
        };
        for change in page.changes.iter().take(count) {
            self.apply(change).map_err(|why| format!("the feed gave {change:?}, but {why}"))?;
            self.cursor = Some(change.cursor.clone());
        }
        Ok(page.changes.len() <= count && !page.has_more)
    }

    fn apply(&mut self, change: &FeedChange) -> Result<(), &'static str> {
        let FeedChange { key, incarnation, action, .. } = change;
        let owner = |user: Option<&str>| (key.app().to_owned(), user.map(String::from));
        let session = self.sessions.get_mut(key).filter(|known| known.incarnation == *incarnation);
        match (action, session) {
            (FeedAction::Create | FeedAction::Fork { .. }, _) => {
                let new =
                    MirroredSession { incarnation: *incarnation, events: vec![], patches: vec![] };
                if self.sessions.insert(key.clone(), new).is_some() {
                    return Err("there is such a session already");
                }
            }
            (FeedAction::Append { event, .. }, Some(session))
                if event.position() > session.last_position() =>
            {
                session.events.push((event.position(), event.clone()));
            }
            (FeedAction::Patch(patch), Some(session))
                if patch.position > session.last_position() || patch.is_initial =>
            {
                session.patches.push(patch.clone());
            }
            (FeedAction::Append { .. } | FeedAction::Patch(_), _) => {
                return Err("that is out of order");
            }
            (&FeedAction::Rewind { position }, Some(session)) => {
                session.events.retain(|(own, _)| *own <= position);
                session.patches.retain(|patch| patch.is_initial || patch.position <= position);
            }
            // It is about a session that was gone before the mirror came to it.
            (FeedAction::Rewind { .. } | FeedAction::Delete | FeedAction::Expire, None) => {
                if self.sessions.contains_key(key) {
                    return Err("that would change another incarnation");
                }
            }
            (FeedAction::Delete | FeedAction::Expire, Some(_)) => drop(self.sessions.remove(key)),
            (FeedAction::EraseUser, _) => {
                self.sessions
                    .retain(|other, _| (other.app(), other.user()) != (key.app(), key.user()));
                self.shared.remove(&owner(Some(key.user())));
            }
            (FeedAction::AppState(state), _) => {
                drop(self.shared.insert(owner(None), state.clone()))
            }
            (FeedAction::UserState(state), _) => {
                drop(self.shared.insert(owner(Some(key.user())), state.clone()))
            }
            _ => return Err("the mirror does not know that action"),
        }
        Ok(())
    }

    /// Catches up, and fails unless it then has just what the store has.
    pub fn check(&mut self, store: &Store) -> Result<(), Failure> {
        while !self.read(store, None, usize::MAX)? {}
        let mut stored = Self::default();
        for app in self
            .app
            .clone()
            .map_or_else(|| store.apps().wait(), |app| Ok(vec![app]))
            .map_err(text)?
        {
            stored.copy_app(store, &app).map_err(text)?;
            for listed in store.list(&app).wait().map_err(text)?.sessions {
                let built = self.sessions.get(&listed.key).map(MirroredSession::own_state);
                if built != Some(listed.state.scope(Scope::Session)) {
                    return Err(format!("the feed builds {built:?} for {listed:?}"));
                }
            }
        }
        self.shared.retain(|_, state| !state.is_empty());
        stored.shared.retain(|_, state| !state.is_empty());
        match (&self.sessions, &self.shared) == (&stored.sessions, &stored.shared) {
            true => Ok(()),
            false => Err(format!("the feed has built\n{self:?}\nbut the store has\n{stored:?}")),
        }
    }

    fn copy_app(&mut self, store: &Store, app: &str) -> sessiondb::Result<()> {
        for user in store.users(app).wait()?.into_iter().map(Some).chain([None]) {
            let state = store.call(op::SharedState::new(app, user.as_deref())).wait()?;
            self.shared.insert((app.into(), user), state);
        }
        for listed in store.list(app).wait()?.sessions {
            let events =
                store.get(&listed.key).wait()?.into_iter().flat_map(|session| session.events);
            let session = MirroredSession {
                incarnation: listed.version.incarnation,
                events: events.map(|event| (event.position(), event)).collect(),
                patches: store.patches(&listed.key).wait()?,
            };
            self.sessions.insert(listed.key, session);
        }
        Ok(())
    }
}

fn text(error: Error) -> Failure {
    error.to_string()
}
