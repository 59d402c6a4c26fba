//! Makes random requests.

use std::time::Duration;

use sessiondb::{
    Cursor, Event, Json, Point, Retention, Scope, Session, SessionKey, State, Ttl, Version,
    op::{self, Limit},
    transport::Request,
};

use crate::{
    dice::{APPS, Dice, IDS, USERS},
    model::Model,
};

/// The requests that can be made about one session, knowing what the model has of it.
struct SessionRequests<'a> {
    dice: &'a mut Dice,
    key: SessionKey,
    version: Version,
    events: Vec<(u64, &'a Event)>,
    state: &'a [(String, Json)],
}

struct EventName {
    position: u64,
    id: String,
}

impl<'a> SessionRequests<'a> {
    fn new(dice: &'a mut Dice, model: &'a Model) -> Self {
        let key = dice.key();
        let (version, events) = model.peek(&key).unwrap_or_default();
        Self { state: model.own_state(&key), dice, key, version, events }
    }

    fn expected(&mut self) -> Option<Version> {
        let Version { incarnation, revision } = self.version;
        match self.dice.below(10) {
            0 => Some(Version { incarnation, revision: revision.saturating_sub(1) }),
            1 if self.dice.one_in(3) => Some(Version { incarnation: incarnation + 1, revision }),
            1..=4 => Some(self.version),
            _ => None,
        }
    }

    /// Names a stored event, or now and then one that does not exist.
    fn some_event(&mut self) -> EventName {
        match self.events.get(self.dice.below(self.events.len() + 1)) {
            Some((position, event)) => EventName { position: *position, id: event.id().into() },
            None => EventName { position: self.dice.below(9) as u64, id: "0".into() },
        }
    }

    fn point(&mut self) -> Point {
        match self.dice.below(9) {
            0 => Point::Start,
            8 => Point::Time(self.dice.timestamp()),
            1 => Point::BeforeInvocation(self.dice.pick(&["i", "j", "k"]).into()),
            2..=4 => Point::AfterEvent(self.some_event().id),
            _ => Point::AfterPosition(self.some_event().position),
        }
    }

    /// What to list sessions by: mostly a value that this one has, or an item of it.
    fn wanted_state(&mut self) -> State {
        let Some((key, value)) = self.state.get(self.dice.below(self.state.len() + 1)) else {
            return self.dice.state();
        };
        let item = value.to::<Vec<Json>>().unwrap_or_default().pop();
        State::new()
            .with(key, item.filter(|_| !self.dice.one_in(4)).unwrap_or_else(|| value.clone()))
    }

    fn append(&mut self) -> op::Append {
        let mut events = self.dice.events();
        if self.dice.one_in(8) {
            let repeated =
                self.events.iter().rev().skip(self.dice.below(2)).take(self.dice.below(3));
            events.truncate(self.dice.below(2));
            events.extend(repeated.map(|(_, event)| (*event).clone()));
        }
        let mut append = op::Append::new(self.key.clone(), events);
        append.create_if_missing = !self.dice.one_in(3);
        append.expected = self.expected();
        append.extends = if self.dice.one_in(6) { self.expected() } else { None };
        append.unique_id = self.dice.one_in(6);
        append
    }

    fn put(&mut self) -> op::Put {
        let mut events: Vec<_> =
            self.events.iter().take(self.dice.below(5)).map(|(_, e)| (*e).clone()).collect();
        events.extend(self.dice.events());
        if self.dice.one_in(400) {
            // Too large for one record.
            events.extend([self.dice.event(2_200_000), self.dice.event(2_200_000)]);
        }
        let mut session = Session::new(self.key.clone(), self.dice.state(), events);
        session.updated = self.dice.timestamp();
        let mut put = op::Put::new(session);
        put.expected = self.expected();
        put.only_if_missing = self.dice.one_in(4);
        put
    }

    /// The size of each range is how often that write is made. The rest are appends.
    fn write(mut self) -> Request {
        let key = self.key.clone();
        match self.dice.below(53) {
            0..=3 => {
                let mut create = op::Create::new(key);
                create.state = self.dice.state();
                create.ttl = self.dice.ttl();
                create.into()
            }
            4..=5 => self.put().into(),
            6..=8 => op::Delete::new(key).into(),
            9..=11 => {
                let mut patch = op::Patch::new(key);
                patch.set = self.dice.state();
                patch.remove = self.dice.state_keys();
                patch.into()
            }
            12 => {
                let mut patch = op::PatchShared::new(key.app(), key.user());
                patch.set =
                    State::new().with(self.dice.pick(&["user:k", "app:l"]), self.dice.seed());
                patch.remove = vec!["app:k".into()];
                patch.into()
            }
            13..=15 => {
                let mut rewind = op::Rewind::new(key, self.point());
                rewind.expected = self.expected();
                rewind.into()
            }
            16 => {
                let mut pop = op::Pop::new(key);
                pop.expected = self.expected();
                pop.into()
            }
            17..=21 => {
                let at = self.dice.one_in(2).then(|| self.point());
                let mut fork = op::Fork::new(key, self.dice.pick(&IDS));
                fork.at = at;
                fork.new_user = self.dice.maybe(6, |dice| dice.pick(&USERS).into());
                fork.unique_id = self.dice.one_in(8);
                fork.into()
            }
            22 => op::SetTtl::new(key, self.dice.ttl()).into(),
            23 if self.dice.one_in(2) => {
                let ttl = self.dice.pick(&[Ttl::Never, Duration::from_secs(30).into()]);
                op::SetDefaultTtl::new(ttl).into()
            }
            23 => op::EraseUser::new(key.app(), key.user()).into(),
            24..=26 => op::Expire::new(key).into(),
            27 => {
                let (from_update, user_keys) = (self.dice.one_in(2), self.dice.one_in(2));
                let retention = Retention { ttl: self.dice.ttl(), from_update, user_keys };
                op::SetRetention::new(key.app(), retention).into()
            }
            28..=29 => {
                let mut rewrite = op::Rewrite::new(key);
                let start = self.some_event().position;
                rewrite.without.push(start..start + self.dice.below(3) as u64);
                rewrite.expected = self.expected();
                rewrite.new_user = self.dice.maybe(2, |dice| dice.pick(&USERS).into());
                rewrite.set = self.dice.maybe(3, Dice::state).unwrap_or_default();
                rewrite.into()
            }
            30 => {
                let mut keys: Vec<_> = (0..3).flat_map(|_| self.dice.state_keys()).collect();
                keys.retain(|key| Scope::of(key) == Scope::Session);
                op::SetIndexedKeys::new(key.app(), keys).into()
            }
            _ => self.append().into(),
        }
    }

    fn read(mut self) -> Request {
        let key = self.key.clone();
        let user = self.dice.one_in(2).then(|| key.user().to_owned());
        match self.dice.below(11) {
            0 => op::Find::new(key.id()).into(),
            1 => op::Users::new(key.app()).into(),
            2..=4 => {
                let mut list = op::List::new(key.app());
                list.user = user;
                list.limit = self.dice.maybe(2, |dice| 1 + dice.below(3));
                list.newest_first = self.dice.one_in(2);
                list.after = self.dice.maybe(2, |dice| Cursor {
                    updated: dice.timestamp(),
                    user: dice.pick(&USERS).into(),
                    id: dice.pick(&IDS).into(),
                });
                list.since = self.dice.maybe(4, Dice::timestamp);
                list.until = self.dice.maybe(4, Dice::timestamp);
                if self.dice.one_in(2) {
                    list.state = self.wanted_state();
                }
                list.into()
            }
            _ => {
                let mut get = op::Get::new(key);
                let count = self.dice.below(5);
                get.limit = self.dice.pick(&[Limit::All, Limit::First(count), Limit::Last(count)]);
                get.at = self.dice.one_in(3).then(|| self.point());
                get.after = self.dice.one_in(4).then(|| self.some_event().position);
                get.before = self.dice.one_in(4).then(|| self.some_event().position);
                get.ids =
                    self.dice.one_in(5).then(|| vec![self.some_event().id, self.some_event().id]);
                get.invocation_id = self.dice.maybe(5, |dice| dice.pick(&["i", "j"]).into());
                get.since = self.dice.maybe(3, Dice::timestamp);
                get.until = self.dice.maybe(4, Dice::timestamp);
                get.latest_times = self.dice.maybe(3, |dice| dice.below(4));
                get.into()
            }
        }
    }
}

pub(crate) fn write(dice: &mut Dice, model: &Model) -> Request {
    SessionRequests::new(dice, model).write()
}

/// A fork to an id that is free, or else a delete that frees one.
pub(crate) fn towards_fork(dice: &mut Dice, model: &Model) -> Request {
    let key = dice.key();
    let is_free = |id: &&str| model.peek(&SessionKey::new(key.app(), key.user(), id)).is_none();
    match IDS.into_iter().find(is_free) {
        Some(id) => op::Fork::new(key, id).into(),
        None => op::Delete::new(key).into(),
    }
}

/// A put whose events take more than `least_bytes`.
pub(crate) fn large_put(dice: &mut Dice, model: &Model, least_bytes: usize) -> Request {
    let mut put = SessionRequests::new(dice, model).put();
    put.session.events.truncate(4);
    let filler = vec![0; least_bytes / 3 + 1];
    put.session.events.extend((0..3).map(|_| dice.event(0).with_binary_payload(&filler)));
    put.into()
}

pub(crate) fn read(dice: &mut Dice, model: &Model) -> Request {
    SessionRequests::new(dice, model).read()
}

/// Reads that between them show all that a store holds.
pub(crate) fn survey() -> Vec<Request> {
    let mut requests = vec![op::Apps::default().into()];
    for app in APPS {
        requests.push(op::List::new(app).into());
        for user in [None].into_iter().chain(USERS.map(Some)) {
            requests.push(op::SharedState::new(app, user).into());
        }
        let keys = USERS.iter().flat_map(|user| IDS.map(|id| SessionKey::new(app, user, id)));
        requests.extend(keys.map(|key| op::Get::new(key).into()));
    }
    requests
}
