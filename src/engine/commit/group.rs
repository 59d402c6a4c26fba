//! The open group: commands that have been decided, and will share one write and one sync.

use hashbrown::{HashMap, HashSet};

use super::waiter::Waiter;
use crate::{
    Error, Result, SessionKey,
    files::{Dir, log::FrameBatch},
    model::RequestId,
    operations::{Forecast, HeadAfter},
    storage::{projection::Projections, stored::StoreMeta},
};

pub(super) struct Group {
    pub frames: FrameBatch,
    waiters: Vec<Waiter>,
    /// What the group will make of the sessions that it changes.
    forecast_heads: HashMap<SessionKey, HeadAfter>,
    /// The live one, except that it counts the incarnations that the group has taken.
    store_meta: StoreMeta,
    request_ids: HashSet<RequestId>,
    /// Whether its last command changes other sessions than its own, which no forecast shows.
    changes_other_sessions: bool,
}

impl Group {
    pub fn new(store_meta: StoreMeta) -> Self {
        Self {
            frames: FrameBatch::default(),
            waiters: Vec::new(),
            forecast_heads: HashMap::new(),
            store_meta,
            request_ids: HashSet::new(),
            changes_other_sessions: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Whether it has to be written and applied before another command is decided.
    pub fn must_end(&self, group_bytes: usize) -> bool {
        self.changes_other_sessions || self.frames.size_bytes() >= group_bytes
    }

    pub fn store_meta(&self) -> &StoreMeta {
        &self.store_meta
    }

    /// Whether it has a record for any key that passes `test`.
    pub fn changes(&self, test: impl Fn(&SessionKey) -> bool) -> bool {
        self.forecast_heads.keys().any(test)
    }

    /// What the group will make of a session. `None` if it does not change it.
    pub fn forecast(&self, key: &SessionKey) -> Option<HeadAfter> {
        self.forecast_heads.get(key).copied()
    }

    /// Notes what the frames that were just added will do.
    pub fn note_forecast(&mut self, key: &SessionKey, forecast: &Forecast) {
        if let Some(incarnation) = forecast.new_incarnation {
            debug_assert_eq!(incarnation, self.store_meta.last_incarnation.next());
            self.store_meta.last_incarnation = incarnation;
        }
        self.forecast_heads.insert(key.clone(), forecast.head_after);
        self.changes_other_sessions |= forecast.changes_other_sessions;
    }

    pub fn note_request(&mut self, request_id: Option<RequestId>) {
        self.request_ids.extend(request_id);
    }

    pub fn has_request(&self, request_id: RequestId) -> bool {
        self.request_ids.contains(&request_id)
    }

    /// Adds a decided command. The frames that were added since the last one are its own.
    pub fn add(&mut self, mut waiter: Waiter) {
        waiter.frame_count = self.frames.frame_count();
        self.waiters.push(waiter);
    }

    /// Answers the commands of a group that has no frames.
    pub fn answer(&mut self, projections: &Projections) {
        self.waiters.iter_mut().for_each(|waiter| waiter.answer(projections));
    }

    /// Applies the frames, which have been written, and answers the commands. `dir` is for messages.
    pub fn apply_and_answer(&mut self, projections: &mut Projections, dir: &Dir) -> Result<()> {
        // No read can get past the caller's lock before the group is applied. So callers are answered
        // first where that is possible, and can prepare their next commands meanwhile.
        self.waiters.iter_mut().for_each(Waiter::answer_if_ready);
        let mut records = self.frames.written();
        let mut applied_count = 0;
        for waiter in &mut self.waiters {
            for (record, address) in records.by_ref().take(waiter.frame_count - applied_count) {
                let applied = projections.apply(record, address);
                applied
                    .map_err(|why| why.at(&dir.path_of(address.segment), address.offset.into()))?;
            }
            applied_count = waiter.frame_count;
            waiter.answer(projections);
        }
        debug_assert!(self.was_forecast(projections), "commands were decided on a wrong forecast");
        self.store_meta = projections.store_meta.clone();
        Ok(())
    }

    fn was_forecast(&self, projections: &Projections) -> bool {
        let is_right = |(key, forecast): (&SessionKey, &HeadAfter)| {
            let head = projections.session(key).map(|stored| stored.meta.head);
            *forecast == HeadAfter::Unknown || *forecast == head.into()
        };
        self.store_meta.last_incarnation == projections.store_meta.last_incarnation
            && (self.changes_other_sessions || self.forecast_heads.iter().all(is_right))
    }

    /// Tells the commands that have no answer yet that the group could not be written.
    pub fn fail(&mut self, error: &Error) {
        self.waiters.iter_mut().for_each(|waiter| waiter.fail(error));
    }

    /// Whether it changes any sessions but those of [`Group::changed_keys`].
    pub fn changes_other_sessions(&self) -> bool {
        self.changes_other_sessions
    }

    /// The keys of the commands that change something.
    pub fn changed_keys(&self) -> impl Iterator<Item = &SessionKey> {
        self.waiters.iter().filter_map(Waiter::changed_key)
    }

    /// Makes it the next group, and keeps its memory.
    pub fn clear(&mut self) {
        self.frames.clear();
        self.waiters.clear();
        self.forecast_heads.clear();
        self.request_ids.clear();
        self.changes_other_sessions = false;
    }
}
