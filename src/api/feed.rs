//! Reads the change feed, a change or a page at a time.
//!
//! A reader pulls at its own pace. Nothing is queued for it, so a slow one costs the writers nothing.

use std::collections::VecDeque;

use super::{Call, Store, op};
use crate::{FeedChange, FeedCursor, Result, model::Sequence};

/// A reader of the change feed. See [`Store::changes`].
///
/// It is an iterator that blocks. In async code, call [`Feed::next_change`].
#[derive(Debug)]
#[must_use]
pub struct Feed {
    store: Store,
    /// The request for the next page.
    request: op::Changes,
    follows: bool,
    /// The place after the changes that have been handed out.
    cursor: Option<FeedCursor>,
    /// Whether the consumer's place in the store is behind that.
    is_unsaved: bool,
    ready: VecDeque<FeedChange>,
    /// The last write of the store when the first page was read.
    present: Option<Sequence>,
    has_more: bool,
    has_failed: bool,
}

impl Store {
    /// Reads every change of the store, from the beginning up to the present.
    ///
    /// Each change comes once, and those of one session come in their order.
    pub fn changes(&self) -> Feed {
        Feed {
            store: self.clone(),
            request: op::Changes::default(),
            follows: false,
            cursor: None,
            is_unsaved: false,
            ready: VecDeque::new(),
            present: None,
            has_more: true,
            has_failed: false,
        }
    }

    /// Forgets a named consumer of one app's changes or of all, so that it starts from the beginning.
    pub fn forget_consumer(&self, app: Option<&str>, consumer: &str) -> Call<op::SaveCursor> {
        self.call(op::SaveCursor::new(app, consumer, None))
    }
}

impl Feed {
    /// Only this app's changes.
    pub fn app<'a>(mut self, app: impl Into<Option<&'a str>>) -> Self {
        self.request.app = app.into().map(String::from);
        self
    }

    /// Goes on after a cursor.
    pub fn after(mut self, cursor: impl Into<Option<FeedCursor>>) -> Self {
        self.request.after = cursor.into();
        self.cursor = self.request.after.clone();
        self
    }

    /// Goes on from the place that the store keeps under this name, and moves it.
    ///
    /// Asking for a change says that those before it have been dealt with. Their place is saved before
    /// each page is read, and at the end. So after a crash, the last page may come again.
    pub fn consumer<'a>(mut self, name: impl Into<Option<&'a str>>) -> Self {
        self.request.consumer = name.into().map(String::from);
        self
    }

    /// Goes on though a purge has taken the record of a removal, for a reader that only wants events.
    pub fn allow_missed_removals(mut self) -> Self {
        self.request.allow_missed_removals = true;
        self
    }

    /// Waits for new changes at the end, for ever.
    pub fn follow(self) -> Self {
        Self { follows: true, ..self }
    }

    /// The place after the last change that was handed out.
    pub fn cursor(&self) -> Option<&FeedCursor> {
        self.cursor.as_ref()
    }

    /// Whether it has handed out all that was there, so that it would now end or wait.
    pub fn has_caught_up(&self) -> bool {
        self.ready.is_empty() && !self.has_more
    }

    /// The next change, or `None` at the end. Safe to cancel.
    pub async fn next_change(&mut self) -> Result<Option<FeedChange>> {
        self.fill().await?;
        let change = self.ready.pop_front();
        self.note_handed_out(change.as_ref());
        Ok(change)
    }

    /// The next few changes, which are none only at the end. Safe to cancel.
    pub async fn next_page(&mut self) -> Result<Vec<FeedChange>> {
        self.fill().await?;
        let changes = Vec::from(std::mem::take(&mut self.ready));
        self.note_handed_out(changes.last());
        Ok(changes)
    }

    /// Saves a consumer's place now, as after the last change that was handed out.
    pub async fn save(&mut self) -> Result<()> {
        if let Some(consumer) = self.request.consumer.as_deref().filter(|_| self.is_unsaved) {
            let app = self.request.app.as_deref();
            self.store.call(op::SaveCursor::new(app, consumer, self.cursor.clone())).await?;
            self.is_unsaved = false;
        }
        Ok(())
    }

    fn note_handed_out(&mut self, last: Option<&FeedChange>) {
        if let Some(last) = last {
            self.cursor = Some(last.cursor.clone());
            self.is_unsaved = true;
        }
    }

    /// Reads until a change is ready, or the end has come.
    async fn fill(&mut self) -> Result<()> {
        while self.ready.is_empty() {
            self.save().await?;
            if let Some(after) = self.request.after.clone().filter(|_| !self.has_more) {
                if !self.follows {
                    break;
                }
                self.store.call(op::WatchChanges::new(self.request.app.as_deref(), after)).await?;
            }
            let page = self.store.call(self.request.clone()).await?;
            if page.changes.is_empty() {
                self.cursor = Some(page.cursor.clone());
            }
            // Under steady writes there is always more. The first page says how far the present is.
            let present = *self.present.get_or_insert(page.cursor.seen);
            let has_read_present = page.cursor.progress.is_none() && page.cursor.end >= present;
            self.has_more = page.has_more && !has_read_present;
            self.request.after = Some(page.cursor);
            self.ready = page.changes.into();
        }
        Ok(())
    }
}

/// It ends after an error.
impl Iterator for Feed {
    type Item = Result<FeedChange>;

    fn next(&mut self) -> Option<Result<FeedChange>> {
        if self.has_failed {
            return None;
        }
        let next = pollster::block_on(self.next_change());
        self.has_failed = next.is_err();
        next.transpose()
    }
}
