//! Makes random requests, over so few names that they often collide.

use std::time::Duration;

use sessiondb::{
    Cursor, Event, Json, Point, Session, SessionKey, State, Timestamp, Ttl, Version,
    op::{self, Limit, Request},
};

use crate::model::Model;

pub(crate) const APPS: [&str; 2] = ["a", "a/.."];
pub(crate) const USERS: [&str; 2] = ["", "梅"];
pub(crate) const IDS: [&str; 3] = ["s", " s", ""];
const STATE_KEYS: [&str; 9] = ["k", "l", "m\0", "", "user:k", "user:", "app:k", "app:l", "temp:t"];
const VALUES: [&str; 6] =
    ["null", "-0.0", "18446744073709551616", "NaN", r#"{"b":1,"a":[]}"#, r#""🌙""#];

/// The source of every choice: a fuzzer's bytes while they last, and then a seeded generator.
#[derive(Debug, Clone)]
pub struct Dice {
    script: std::vec::IntoIter<u8>,
    rng: fastrand::Rng,
}

impl Dice {
    /// Dice that follow from a seed.
    pub fn seeded(seed: u64) -> Self {
        Self { script: Vec::new().into_iter(), rng: fastrand::Rng::with_seed(seed) }
    }

    /// Dice whose first choices are these bytes.
    pub fn scripted(script: Vec<u8>) -> Self {
        Self { script: script.into_iter(), ..Self::seeded(0) }
    }

    /// A number below `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        let scripted = if bound <= 256 { self.script.next() } else { None };
        scripted.map_or_else(|| self.rng.usize(..bound), |byte| usize::from(byte) % bound)
    }

    /// True one time in `times`.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub(crate) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn maybe<T>(&mut self, one_in: usize, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.one_in(one_in).then(|| make(self))
    }

    pub(crate) fn seed(&mut self) -> u64 {
        self.rng.u64(..)
    }

    fn key(&mut self) -> SessionKey {
        // Most requests go to one user, whose sessions then grow.
        let (app, user) = if self.one_in(4) {
            (self.pick(&APPS), self.pick(&USERS))
        } else {
            (APPS[0], USERS[0])
        };
        SessionKey::new(app, user, self.pick(&IDS))
    }

    fn timestamp(&mut self) -> Timestamp {
        let go_zero_time = -62_135_596_800_000_000_000;
        let nanos = if self.one_in(20) { go_zero_time } else { 1_800_000_000_000_000_000 };
        Timestamp::from_nanos(nanos + self.below(4) as i128 * 700_000_001)
    }

    fn state(&mut self) -> State {
        let value = |dice: &mut Self| match dice.one_in(2) {
            true => Json::parse(dice.pick(&VALUES)).expect("the values are valid"),
            false => dice.below(100).into(),
        };
        (0..self.below(4)).map(|_| (self.pick(&STATE_KEYS), value(self))).collect()
    }

    fn state_keys(&mut self) -> Vec<String> {
        (0..self.below(3)).map(|_| self.pick(&STATE_KEYS).into()).collect()
    }

    fn ttl(&mut self) -> Ttl {
        self.pick(&[Ttl::Default, Ttl::Default, Ttl::Never, Ttl::Idle(Duration::from_secs(20))])
    }

    fn event(&mut self, size_bytes: usize) -> Event {
        let event = if self.one_in(3) {
            let mut payload = vec![0; size_bytes];
            self.rng.fill(&mut payload);
            Event::binary(&payload)
        } else {
            Event::user(&"word ".repeat(size_bytes / 5))
        };
        let id = if self.one_in(30) { 0 } else { self.seed() };
        let delta = if self.one_in(2) { self.state() } else { State::new() };
        let event = event.with_id(&id.to_string()).with_invocation_id(self.pick(&["i", "j", "k"]));
        event.with_timestamp(self.timestamp()).with_state_delta(&delta)
    }

    fn events(&mut self) -> Vec<Event> {
        // Some fill a segment or a block, and some a batch of the history.
        let (count, most_bytes) = match self.below(40) {
            0 => (1, 90_000),
            1..=4 => (2, 20_000),
            5 if self.one_in(4) => (150, 20),
            6 => (0, 1),
            _ => (self.pick(&[1, 1, 1, 2, 4]), 700),
        };
        (0..count)
            .map(|_| {
                let size_bytes = self.below(most_bytes);
                self.event(size_bytes)
            })
            .collect()
    }
}

/// The requests that can be made about one session, knowing what the model has of it.
struct About<'a> {
    dice: &'a mut Dice,
    key: SessionKey,
    version: Version,
    events: Vec<(u64, &'a Event)>,
}

impl<'a> About<'a> {
    fn new(dice: &'a mut Dice, model: &'a Model) -> Self {
        let key = dice.key();
        let (version, events) = model.peek(&key).unwrap_or_default();
        Self { dice, key, version, events }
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

    /// The position and id of a stored event, or of none.
    fn mark(&mut self) -> (u64, String) {
        let found = self.events.get(self.dice.below(self.events.len() + 1));
        found.map_or_else(
            || (self.dice.below(9) as u64, "0".into()),
            |(at, event)| (*at, event.id().into()),
        )
    }

    fn point(&mut self) -> Point {
        match self.dice.below(8) {
            0 => Point::Start,
            1 => Point::BeforeInvocation(self.dice.pick(&["i", "j", "k"]).into()),
            2..=4 => Point::AfterEvent(self.mark().1),
            _ => Point::AfterPosition(self.mark().0),
        }
    }

    fn append(&mut self) -> op::Append {
        let mut events = self.dice.events();
        if self.dice.one_in(8) {
            let repeated =
                self.events.iter().rev().skip(self.dice.below(2)).take(self.dice.below(3));
            events.truncate(self.dice.below(2));
            events.extend(repeated.map(|(_, event)| (*event).clone()));
        }
        let create_if_missing = !self.dice.one_in(3);
        op::Append { key: self.key.clone(), events, expected: self.expected(), create_if_missing }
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
        op::Put { session, expected: self.expected(), only_if_missing: self.dice.one_in(4) }
    }

    fn write(mut self) -> Request {
        let (key, app, user) =
            (self.key.clone(), self.key.app().to_owned(), self.key.user().to_owned());
        match self.dice.below(48) {
            0..=3 => op::Create { key, state: self.dice.state(), ttl: self.dice.ttl() }.into(),
            4..=5 => self.put().into(),
            6..=8 => op::Delete { key }.into(),
            9..=11 => {
                op::Patch { key, set: self.dice.state(), remove: self.dice.state_keys() }.into()
            }
            12 => {
                let set = State::new().with(self.dice.pick(&["user:k", "app:l"]), self.dice.seed());
                op::PatchShared { app, user, set, remove: vec!["app:k".into()] }.into()
            }
            13..=15 => op::Rewind { key, to: self.point(), expected: self.expected() }.into(),
            16 => op::Pop { key, expected: self.expected() }.into(),
            17..=21 => {
                let at = self.dice.one_in(2).then(|| self.point());
                op::Fork { key, new_id: self.dice.pick(&IDS).into(), at }.into()
            }
            22 => op::SetTtl { key, ttl: self.dice.ttl() }.into(),
            23 if self.dice.one_in(2) => op::SetDefaultTtl {
                ttl: self.dice.pick(&[Ttl::Never, Duration::from_secs(30).into()]),
            }
            .into(),
            23 => op::EraseUser { app, user }.into(),
            24..=25 => op::Expire { key }.into(),
            _ => self.append().into(),
        }
    }

    fn read(mut self) -> Request {
        let (key, app) = (self.key.clone(), self.key.app().to_owned());
        let user = self.dice.one_in(2).then(|| key.user().to_owned());
        match self.dice.below(10) {
            0 => op::Find { id: key.id().into() }.into(),
            1 => op::Users { app }.into(),
            2..=3 => {
                let (limit, newest_first) =
                    (self.dice.maybe(2, |dice| 1 + dice.below(3)), self.dice.one_in(2));
                let after = self.dice.maybe(2, |dice| Cursor {
                    updated: dice.timestamp(),
                    user: dice.pick(&USERS).into(),
                    id: dice.pick(&IDS).into(),
                });
                op::List { app, user, newest_first, limit, after }.into()
            }
            _ => {
                let count = self.dice.below(5);
                let limit = self.dice.pick(&[Limit::All, Limit::First(count), Limit::Last(count)]);
                let at = self.dice.one_in(3).then(|| self.point());
                let after = self.dice.one_in(4).then(|| self.mark().0);
                let before = self.dice.one_in(4).then(|| self.mark().0);
                let ids = self.dice.one_in(5).then(|| vec![self.mark().1, self.mark().1]);
                let invocation_id = self.dice.maybe(5, |dice| dice.pick(&["i", "j"]).into());
                op::Get {
                    ids,
                    invocation_id,
                    key,
                    at,
                    since: self.dice.maybe(3, Dice::timestamp),
                    after,
                    before,
                    limit,
                }
                .into()
            }
        }
    }
}

pub(crate) fn write(dice: &mut Dice, model: &Model) -> Request {
    About::new(dice, model).write()
}

pub(crate) fn read(dice: &mut Dice, model: &Model) -> Request {
    About::new(dice, model).read()
}

/// Reads that between them show all that a store holds.
pub(crate) fn survey() -> Vec<Request> {
    let mut requests = vec![op::Apps {}.into()];
    for app in APPS {
        requests.push(op::List { app: app.into(), ..Default::default() }.into());
        for user in [None].into_iter().chain(USERS.map(Some)) {
            requests.push(op::SharedState { app: app.into(), user: user.map(String::from) }.into());
        }
        let keys = USERS.iter().flat_map(|user| IDS.map(|id| SessionKey::new(app, user, id)));
        requests.extend(keys.map(|key| op::Get::whole(key).into()));
    }
    requests
}
