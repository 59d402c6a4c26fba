//! What a thread's session has in its state.

use sessiondb::{Session, State};

use crate::ids::{fit_id, time_of};

/// Every thread has this key. Its value is the number of the layout.
const LAYOUT: &str = "langgraph:layout";
/// The thread's id, if the session's id is a shortened form of it.
pub(crate) const THREAD_ID: &str = "langgraph:thread_id";
/// It is set once a checkpoint has an id with no time in it. Times then say nothing about the order of ids.
pub(crate) const HAS_ODD_IDS: &str = "langgraph:has_odd_ids";
/// The greatest id of a checkpoint that has been removed.
pub(crate) const GREATEST_REMOVED: &str = "langgraph:greatest_removed";
/// It is set until the sessions that 0.1.0 stored the thread in have been deleted.
pub(crate) const HAS_OLD_SESSIONS: &str = "langgraph:has_old_sessions";
/// The users from whom it was forked to its owner.
pub(crate) const FORMER_OWNERS: &str = "langgraph:former_owners";

/// Whether a session is a LangGraph thread.
pub fn is_thread(session: &Session) -> bool {
    session.state.get(LAYOUT).is_some()
}

/// The state that a thread begins with.
pub(crate) fn of_new_thread(thread_id: &str) -> State {
    let state = State::new().with(LAYOUT, 2);
    if fit_id(thread_id) == thread_id { state } else { state.with(THREAD_ID, thread_id) }
}

/// Sets what has to be known of a thread that has a checkpoint with this id.
pub(crate) fn note_checkpoint(state: &mut State, checkpoint_id: &str) {
    if time_of(checkpoint_id).is_none() {
        state.set(HAS_ODD_IDS, true);
    }
}

pub(crate) fn thread_id(session: &Session) -> String {
    // A fork has the state of its source.
    let full_id = text(&session.state, THREAD_ID).filter(|id| fit_id(id) == session.key.id());
    full_id.unwrap_or_else(|| session.key.id().into())
}

/// Whether a checkpoint that is missing may have been removed. If not, it was never stored.
pub(crate) fn may_have_removed(state: &State, checkpoint_id: &str) -> bool {
    text(state, GREATEST_REMOVED).is_some_and(|greatest| checkpoint_id <= greatest.as_str())
}

pub(crate) fn former_owners(state: &State) -> Vec<String> {
    state.get(FORMER_OWNERS).and_then(|owners| owners.to().ok()).unwrap_or_default()
}

pub(crate) fn text(state: &State, key: &str) -> Option<String> {
    state.get(key)?.to().ok()
}
