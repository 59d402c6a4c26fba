//! Lists the idle sessions of an app under new tags, once its indexed keys have changed.

use std::{collections::BTreeSet, sync::Arc};

use super::{Work, row_changes::RowChanges};
use crate::{
    Result, SessionKey,
    files::tree::{Direction, Row},
    model::feed::Level,
    storage::{
        catalog::SessionRow,
        keys::{self, Subject},
        projection::Image,
        stored::{IndexedKeys, OwnerRef, ValueTag},
    },
};

/// No app can have this key indexed. So while it is among an app's keys, those differ from the wanted
/// ones, and the next checkpoint goes on with the app.
const UNFINISHED: &str = "temp:";

/// Returns the keys by which every session is listed afterwards. It changes only so many sessions,
/// which bounds its memory, and leaves the rest to the next checkpoint.
pub(super) fn run(
    work: &Work<'_>,
    image: &Image,
    changes: &mut RowChanges<'_>,
) -> Result<IndexedKeys> {
    let (old, wanted) = (&work.previous.coverage.indexed_keys, &image.store_meta.indexed_keys);
    let (mut complete, mut left_count) = (wanted.clone(), work.sizes.sessions_indexed_at_once);
    let apps: BTreeSet<_> = old.keys().chain(wanted.keys()).collect();
    for app in apps.into_iter().filter(|app| old.get(*app) != wanted.get(*app)) {
        let all = keys::topics(Level::Session, Some(app)).all();
        for row in changes.catalog.rows(all, Direction::Forwards) {
            if left_count == 0 {
                let mut keys = old.get(app).cloned().unwrap_or_default();
                keys.retain(|key| wanted.get(app).is_some_and(|wanted| wanted.contains(key)));
                keys.push(UNFINISHED.into());
                Arc::make_mut(&mut complete).insert(app.clone(), keys);
                break;
            }
            let retagged = row.and_then(|(subject, row)| match subject {
                Subject::Session(key) => retag(work, image, changes, &key, &row),
                _ => Ok(false),
            });
            match retagged {
                Ok(has_changed) => left_count -= usize::from(has_changed),
                // Damage fails reads of its own sessions. It must not stop compaction for the others.
                Err(error) if error.is_damage() => {
                    tracing::warn!(%error, "a session cannot be indexed")
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(complete)
}

/// Returns whether the session's tags have changed.
fn retag(
    work: &Work<'_>,
    image: &Image,
    changes: &mut RowChanges<'_>,
    key: &SessionKey,
    row: &Row,
) -> Result<bool> {
    work.pace.before_copying(row.value.len())?;
    let user = OwnerRef::user_of(key.parts()).into();
    if image.has_session(key) || image.erased_users.binary_search(&user).is_ok() {
        return Ok(false);
    }
    let state = changes.catalog.session_in(key.clone(), row)?.state;
    let tags = ValueTag::all_of(&image.store_meta.indexed_keys, key.app(), &state);
    let old = changes.catalog.session_row(row)?;
    if old.tags == tags {
        return Ok(false);
    }
    changes.set_session(key, Some(row), Some(&SessionRow { tags, ..old }))?;
    Ok(true)
}
