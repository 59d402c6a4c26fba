//! Serves a get or a list in parts, if its reply is long.

use std::sync::Arc;

use super::{
    background::on_another_thread,
    parts::Engine,
    reads::{self, FoundSession},
};
use crate::{
    Page, Result, Session,
    operations::{
        PART_BYTES, Part, Reply, ReplyInParts, UnreadPart,
        reads::{Get, List},
    },
    primitives::split_by_size,
    storage::{
        history::{SelectedEvent, Selection},
        projection::SessionView,
    },
};

pub(super) async fn get(engine: &Arc<Engine>, get: Get) -> Result<ReplyInParts> {
    let Some(found) = FoundSession::find(&engine.live, &get.key)? else {
        return Ok(Reply::Get(None).into());
    };
    if found.is_quick(&get) {
        return Ok(Reply::Get(Some(found.read(&get)?)).into());
    }
    let lease = engine.live.leases.add(found);
    let selecting = lease.get()?;
    let (session, selection) =
        on_another_thread(engine, move |_| selecting.select(&get, PART_BYTES)).await?;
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
    if reads::is_quick_list(&engine.live, &list)? {
        return list_now(engine, &list);
    }
    on_another_thread(engine, move |engine| list_now(engine, &list)).await
}

fn list_now(engine: &Arc<Engine>, list: &List) -> Result<ReplyInParts> {
    let found = reads::FoundPage::find(&engine.live, list)?;
    let sizes: Vec<usize> = found.views.iter().map(SessionView::size_bytes).collect();
    if sizes.iter().sum::<usize>() <= PART_BYTES {
        return Ok(Reply::List(found.read()).into());
    }
    let start = Reply::List(Page { sessions: Vec::new(), next: found.next });
    let lease = engine.live.leases.add(found.views);
    let mut end = 0;
    let parts = split_by_size(&sizes, PART_BYTES, |size_bytes| *size_bytes).map(|run| {
        let (lease, indexes) = (lease.clone(), end..end + run.len());
        end = indexes.end;
        unread_part(engine, run.iter().sum(), move || {
            Ok(Part::Sessions(
                lease.get()?[indexes].iter().map(SessionView::without_events).collect(),
            ))
        })
    });
    Ok(ReplyInParts { start, parts: parts.collect() })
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
