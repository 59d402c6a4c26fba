//! Loads whatever can still be read of a snapshot's catalog and receipts into the projections.

use crate::{
    Result, State,
    files::tree::{Direction, Reach, Row},
    storage::{
        catalog::Catalog,
        history::FileSet,
        keys::{self, Subject},
        manifest::Manifest,
        projection::Projections,
        stored::{History, StoredSession},
    },
};

/// Returns the losses. The rows that only point to sessions are not needed, since the sessions give them.
pub(super) fn load(
    manifest: &Manifest,
    files: &FileSet,
    projections: &mut Projections,
) -> Vec<String> {
    let (catalog, mut losses) = (Catalog::new(files, Reach::Disk), Vec::new());
    // The sessions are counted again as they are added.
    if manifest.catalog.root.is_some() {
        projections.store_meta.totals = Default::default();
    }
    for keys in [keys::all_owners(), keys::all_sessions()] {
        for row in catalog.rows(keys, Direction::Forwards) {
            let loaded = row.and_then(|(subject, row)| {
                load_row(catalog, subject, &row, projections, &mut losses)
            });
            if let Err(error) = loaded {
                losses
                    .push(format!("{error}: the sessions and shared state listed there are lost"));
            }
        }
    }
    for receipt in manifest.receipt_runs.iter().flat_map(|run| files.receipts_of(run)) {
        match receipt {
            Ok(receipt) => projections.insert_receipt(receipt),
            Err(error) => {
                losses.push(format!("{error}: a retry of a recent write may be applied again"))
            }
        }
    }
    losses.dedup();
    losses
}

fn load_row(
    catalog: Catalog<'_>,
    subject: Subject,
    row: &Row,
    projections: &mut Projections,
    losses: &mut Vec<String>,
) -> Result<()> {
    match subject {
        Subject::Owner(name) => {
            let (name, owner) = (name.parts(), catalog.owner_in(row)?);
            projections.insert_shared(name.app, name.user.unwrap_or(""), &owner.state);
            projections.set_touched(name, owner.touched);
        }
        Subject::Session(key) => {
            let fields = catalog.session_row(row)?;
            let stored = catalog.session_in(key.clone(), row).unwrap_or_else(|error| {
                losses.push(format!(
                    "{key} has only the state that its intact entries build: {error}"
                ));
                let history = History::packed(fields.extents);
                let state = intact_state(catalog.files, &history);
                StoredSession { key, meta: fields.meta, state, history }
            });
            projections.insert(stored);
        }
        Subject::Mention(..) | Subject::Piece(_) | Subject::Marker(_) => {}
    }
    Ok(())
}

fn intact_state(files: &FileSet, history: &History) -> State {
    let mut state = State::new();
    let entries = files.entries(history, 0..history.len()).flat_map(|found| files.load(&found?));
    entries.for_each(|entry| entry.envelope().apply_own(&mut state));
    state
}
