//! The changes that the feed gives, and their JSON.

use serde::Serialize;

use super::FeedCursor;
use crate::model::{Event, SessionKey, State, StoredPatch, Timestamp, adk, json};

/// One change of a session, of a user or of an app.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FeedChange {
    /// The place just after this change.
    pub cursor: FeedCursor,
    /// When the store took the write, by its own clock.
    pub time: Timestamp,
    /// The session. If the change is about a user or an app, the other parts are empty.
    pub key: SessionKey,
    /// The session's [incarnation](crate::Version::incarnation), or 0 for a user or an app.
    pub incarnation: u64,
    /// What happened.
    pub action: FeedAction,
}

/// What a [`FeedChange`] did.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum FeedAction {
    /// The session began, empty. If it was imported or restored, its history follows.
    Create,
    /// The session began as a fork. What it has inherited follows.
    Fork {
        /// The session that it was forked from. A purge makes the store forget it.
        source_id: Option<String>,
    },
    /// The session got an event.
    Append {
        /// The event, with its position.
        event: Event,
        /// Whether the session is a fork, and has the event from its source.
        is_inherited: bool,
    },
    /// The session's own state changed with no event.
    Patch(StoredPatch),
    /// The session lost its events and patches after a position.
    Rewind {
        /// The last position that it keeps. Its initial state always stays.
        position: u64,
    },
    /// The session was deleted, or is about to be created again by a put.
    Delete,
    /// The session was deleted because its time to live had run out.
    Expire,
    /// All of the user's sessions and `user:` keys were deleted.
    EraseUser,
    /// The app's `app:` keys changed. These are all that it has now.
    AppState(State),
    /// The user's `user:` keys changed. These are all that the user has now.
    UserState(State),
}

/// The next changes of the feed.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
pub struct FeedPage {
    /// The changes. There are none only if the reader has caught up.
    pub changes: Vec<FeedChange>,
    /// Where to go on.
    pub cursor: FeedCursor,
    /// Whether more may be there already.
    pub has_more: bool,
}

impl FeedAction {
    /// The name that JSON has under `type`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Fork { .. } => "fork",
            Self::Append { .. } => "append",
            Self::Patch(_) => "patch",
            Self::Rewind { .. } => "rewind",
            Self::Delete => "delete",
            Self::Expire => "expire",
            Self::EraseUser => "erase_user",
            Self::AppState(_) => "app_state",
            Self::UserState(_) => "user_state",
        }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        match self {
            Self::Append { event, .. } => event.size_bytes(),
            Self::Patch(StoredPatch { removed, set, .. }) => {
                removed.iter().map(String::len).sum::<usize>() + set.size_bytes()
            }
            Self::AppState(state) | Self::UserState(state) => state.size_bytes(),
            _ => 0,
        }
    }
}

/// One change of a session, of a user or of an app. Which fields it has depends on its type.
#[derive(Default, Serialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
pub(crate) struct ChangeFields<'a> {
    /// The place just after this change.
    cursor: String,
    /// One of create, fork, append, patch, rewind, delete, expire, erase_user, app_state and user_state.
    r#type: &'static str,
    /// When the store took the write.
    time: Timestamp,
    app_name: &'a str,
    user_id: Option<&'a str>,
    /// The session's id.
    id: Option<&'a str>,
    incarnation: Option<u64>,
    /// The position of the event or the patch, or the last one that a rewind keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<u64>,
    /// The session that a fork was made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    source_id: Option<&'a str>,
    /// Whether a fork has the event from its source.
    #[serde(skip_serializing_if = "Option::is_none")]
    is_inherited: Option<bool>,
    /// Whether the patch is the state that the session began with.
    #[serde(skip_serializing_if = "Option::is_none")]
    is_initial: Option<bool>,
    /// The keys that a patch removed first.
    #[serde(skip_serializing_if = "Option::is_none")]
    removed: Option<&'a [String]>,
    /// The keys that a patch set.
    #[serde(skip_serializing_if = "Option::is_none")]
    set: Option<&'a State>,
    /// All the keys of the app or the user.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'a State>,
    /// The event that was appended.
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<&'a Event>,
}

impl FeedChange {
    /// Appends the change as one line of JSON, with no line break.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        self.write_json_without_event(out);
        // The event goes in before the closing brace, since serializing it would check its JSON again.
        if let FeedAction::Append { event, .. } = &self.action {
            out.pop();
            out.extend_from_slice(br#","event":"#);
            adk::write_event_with_position(event, adk::Case::Snake, out);
            out.push(b'}');
        }
    }

    /// As [`FeedChange::write_json`], but leaves out the field `event`.
    pub fn write_json_without_event(&self, out: &mut Vec<u8>) {
        let Self { cursor, time, key, incarnation, action } = self;
        let is_of_session = *incarnation > 0;
        let mut fields = ChangeFields {
            cursor: cursor.to_string(),
            r#type: action.name(),
            time: *time,
            app_name: key.app(),
            user_id: (!matches!(action, FeedAction::AppState(_))).then(|| key.user()),
            id: is_of_session.then(|| key.id()),
            incarnation: is_of_session.then_some(*incarnation),
            ..ChangeFields::default()
        };
        match action {
            FeedAction::Fork { source_id } => fields.source_id = source_id.as_deref(),
            FeedAction::Append { event, is_inherited } => {
                fields.position = Some(event.position());
                fields.is_inherited = Some(*is_inherited);
            }
            FeedAction::Patch(patch) => {
                fields.position = Some(patch.position);
                fields.is_initial = Some(patch.is_initial);
                fields.removed = Some(&patch.removed);
                fields.set = Some(&patch.set);
            }
            FeedAction::Rewind { position } => fields.position = Some(*position),
            FeedAction::AppState(state) | FeedAction::UserState(state) => {
                fields.state = Some(state)
            }
            _ => {}
        }
        json::write_value(&fields, out);
    }
}
