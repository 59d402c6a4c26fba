//! Serves the change feed.

use super::live::LiveState;
use crate::{
    Error, FeedPage, Result,
    operations::feed::Changes,
    storage::feed::{self, PageSize},
};

pub(super) fn read(live: &LiveState, request: &Changes) -> Result<FeedPage> {
    let Changes { app, after, consumer, limit, allow_missed_removals } = request;
    if *limit == Some(0) {
        return Err(Error::invalid("a page must have room for at least one change"));
    }
    let (moment, sizes) = live.read().map(|live| (live.moment(), live.projections.sizes))?;
    let moment = moment.for_scan();
    let consumer = consumer.as_ref().filter(|_| after.is_none());
    let saved =
        consumer.and_then(|name| moment.store_meta.consumers.get(&(app.clone(), name.clone())));
    let saved =
        saved.map(|saved| saved.cursor.as_ref().ok_or_else(feed::missed_removal)).transpose()?;
    let size =
        PageSize { most_changes: limit.unwrap_or(usize::MAX), most_bytes: sizes.feed_page_bytes };
    let (app, after) = (app.as_deref(), after.as_ref().or(saved));
    if let Some(cursor) = after {
        feed::check(&moment, app, cursor)?;
        if !allow_missed_removals {
            feed::check_has_removals(&moment, app, cursor)?;
        }
    }
    feed::read(&moment, app, after, size)
}
