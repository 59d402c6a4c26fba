//! Serves a get or a list in parts, if its reply is long.

use std::sync::Arc;

use super::{
    background::on_another_thread,
    parts::Engine,
    reads::{self, FoundSession, QuickGet},
};
use crate::{
    Page, Result, Session,
    files::tree::Reach,
    operations::{
        PART_BYTES, Part, Reply, ReplyInParts, UnreadPart,
        reads::{Get, List},
    },
    primitives::split_by_size,
    storage::{
        history::{SelectedEvent, Selection},
        stored::SessionView,
    },
};

pub(super) async fn get(engine: &Arc<Engine>, get: Get) -> Result<ReplyInParts> {
    let known = match reads::quick_get(&engine.live, &get, Reach::Memory)? {
        QuickGet::Done(session) => return Ok(Reply::Get(session).into()),
        QuickGet::Slow(known) => known,
    };
    on_another_thread(engine, move |engine| get_now(engine, &get, known)).await
}

fn get_now(engine: &Arc<Engine>, get: &Get, known: Option<FoundSession>) -> Result<ReplyInParts> {
    let Some(found) = FoundSession::find(&engine.live, &get.key, known)? else {
        return Ok(Reply::Get(None).into());
    };
    let lease = engine.live.leases.add(found);
    let (session, selection) = lease.get()?.select(get, PART_BYTES)?;
    let selected = match selection {
        Selection::Loaded(events) => {
            return Ok(Reply::Get(Some(Session { events, ..session })).into());
        }
        Selection::TooLarge(selected) => selected,
    };
    let size_bytes = |event: &SelectedEvent| event.size_bytes as usize;
    let parts = split_by_size(&selected, PART_BYTES, size_bytes).map(|events| {
        let (lease, events) = (lease.clone(), events.to_vec());
        unread_part(engine, events.iter().map(size_bytes).sum(), move || {
            lease.get()?.load(&events).map(Part::Events)
        })
    });
    Ok(ReplyInParts { start: Reply::Get(Some(session)), parts: parts.collect() })
}

pub(super) async fn list(engine: &Arc<Engine>, list: List) -> Result<ReplyInParts> {
    if reads::is_short(&engine.live, &list)?
        && let Ok(reply) = list_now(engine, &list, Reach::Memory)
    {
        return Ok(reply);
    }
    on_another_thread(engine, move |engine| list_now(engine, &list, Reach::Disk)).await
}

/// Of a long list it keeps only the keys, and each part reads its sessions again.
fn list_now(engine: &Arc<Engine>, list: &List, reach: Reach) -> Result<ReplyInParts> {
    let lease = engine.live.leases.add(engine.live.moment()?);
    let (mut listed, mut first_views, mut total_bytes) = (Vec::new(), Vec::new(), 0);
    let next = reads::visit_page(lease.get()?.lookup(reach), list, |view| {
        let size_bytes = view.size_bytes();
        total_bytes += size_bytes;
        listed.push((view.stored.key.clone(), size_bytes));
        first_views.extend((total_bytes <= PART_BYTES).then_some(view));
    })?;
    if total_bytes <= PART_BYTES {
        let sessions = first_views.iter().map(SessionView::without_events).collect();
        return Ok(Reply::List(Page { sessions, next }).into());
    }
    let parts = split_by_size(&listed, PART_BYTES, |(_, size_bytes)| *size_bytes).map(|run| {
        let (lease, keys) =
            (lease.clone(), run.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>());
        unread_part(engine, run.iter().map(|(_, size_bytes)| size_bytes).sum(), move || {
            let moment = lease.get()?;
            let views = moment.lookup(Reach::Disk).views(keys.into_iter().map(Ok));
            views.map(|view| Ok(view?.without_events())).collect::<Result<_>>().map(Part::Sessions)
        })
    });
    Ok(ReplyInParts {
        start: Reply::List(Page { sessions: Vec::new(), next }),
        parts: parts.collect(),
    })
}

fn unread_part(
    engine: &Arc<Engine>,
    size_bytes: usize,
    read: impl FnOnce() -> Result<Part> + Send + 'static,
) -> UnreadPart {
    let read_while_open = move |engine: &Arc<Engine>| {
        // Once the store is closed, its next opener may cut the files or write over them.
        drop(engine.live.read()?);
        let part = read();
        drop(engine.live.read()?);
        engine.dir.confirm_read(part)
    };
    let engine = engine.clone();
    UnreadPart {
        size_bytes,
        read: Box::pin(async move { on_another_thread(&engine, read_while_open).await }),
    }
}
