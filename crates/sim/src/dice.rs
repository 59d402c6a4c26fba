//! Makes random keys, states and events, from so few names that they often collide.

use std::time::Duration;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use sessiondb::{Event, Json, SessionKey, State, Timestamp, Ttl};

use crate::large_values::MARK;

pub(crate) const APPS: [&str; 2] = ["a", "a/.."];
pub(crate) const USERS: [&str; 2] = ["", "梅"];
pub(crate) const IDS: [&str; 3] = ["s", " s", ""];
const STATE_KEYS: [&str; 9] = ["k", "l", "m\0", "", "user:k", "user:", "app:k", "app:l", "temp:t"];
const VALUES: [&str; 8] = [
    "null",
    r#"[7,"🌙"]"#,
    r#"[null,[],"\ud83c\udf19"]"#,
    "-0.0",
    "18446744073709551616",
    "NaN",
    r#"{"b":1,"a":[]}"#,
    r#""🌙""#,
];

/// The source of every choice: a fuzzer's bytes while they last, and then a seeded generator.
#[derive(Debug, Clone)]
pub struct Dice {
    script: std::vec::IntoIter<u8>,
    rng: fastrand::Rng,
    /// No payload is larger, whatever size was drawn for it.
    largest_event_bytes: usize,
}

impl Dice {
    /// Dice that follow from a seed.
    pub fn seeded(seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        Self { script: Vec::new().into_iter(), rng, largest_event_bytes: usize::MAX }
    }

    /// Dice whose first choices are these bytes.
    pub fn scripted(script: Vec<u8>) -> Self {
        Self { script: script.into_iter(), ..Self::seeded(0) }
    }

    /// The same dice, making no event with a larger payload than this.
    pub(crate) fn with_largest_event(self, largest_event_bytes: usize) -> Self {
        Self { largest_event_bytes, ..self }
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

    pub(crate) fn maybe<T>(
        &mut self,
        one_in: usize,
        make: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        self.one_in(one_in).then(|| make(self))
    }

    pub(crate) fn seed(&mut self) -> u64 {
        self.rng.u64(..)
    }

    pub(crate) fn key(&mut self) -> SessionKey {
        // Most requests go to one user, whose sessions then grow.
        let (app, user) = if self.one_in(4) {
            (self.pick(&APPS), self.pick(&USERS))
        } else {
            (APPS[0], USERS[0])
        };
        SessionKey::new(app, user, self.pick(&IDS))
    }

    pub(crate) fn timestamp(&mut self) -> Timestamp {
        let go_zero_time = -62_135_596_800_000_000_000;
        let nanos = if self.one_in(20) { go_zero_time } else { 1_800_000_000_000_000_000 };
        Timestamp::from_nanos(nanos + self.below(4) as i128 * 700_000_001)
    }

    /// A longer value of a topic starts with each shorter one, as a list that grows does.
    fn large_value(&mut self) -> String {
        let topic_count = self.pick(&[2, 26]);
        let topic = char::from(b'a' + self.below(topic_count) as u8);
        // The longest is large at the usual sizes too.
        let line_count = if self.one_in(30) { 1_200 } else { self.pick(&[4, 50, 51, 70, 150]) };
        let lines: String =
            (0..line_count).map(|line| format!("{MARK}{topic} line {line}, ")).collect();
        match self.below(5) {
            0 => format!("{MARK}{topic} {}", BASE64_STANDARD.encode(lines)),
            1 => format!("{MARK}{topic} {}.", BASE64_URL_SAFE_NO_PAD.encode(lines + "~~~???")),
            _ => lines,
        }
    }

    pub(crate) fn state(&mut self) -> State {
        let value = |dice: &mut Self| match dice.below(5) {
            0 => dice.large_value().into(),
            1..=2 => Json::parse(dice.pick(&VALUES)).expect("the values are valid"),
            _ => dice.below(100).into(),
        };
        (0..self.below(4)).map(|_| (self.pick(&STATE_KEYS), value(self))).collect()
    }

    pub(crate) fn state_keys(&mut self) -> Vec<String> {
        (0..self.below(3)).map(|_| self.pick(&STATE_KEYS).into()).collect()
    }

    pub(crate) fn ttl(&mut self) -> Ttl {
        self.pick(&[Ttl::Default, Ttl::Default, Ttl::Never, Ttl::Idle(Duration::from_secs(20))])
    }

    pub(crate) fn event(&mut self, size_bytes: usize) -> Event {
        let size_bytes = size_bytes.min(self.largest_event_bytes);
        let event = if self.one_in(3) {
            let mut payload = vec![0; size_bytes];
            self.rng.fill(&mut payload);
            Event::binary(&payload)
        } else if size_bytes > 100 && self.one_in(4) {
            Event::user(&self.large_value())
        } else {
            Event::user(&"word ".repeat(size_bytes / 5))
        };
        let id = if self.one_in(30) { 0 } else { self.seed() };
        let delta = if self.one_in(2) { self.state() } else { State::new() };
        let event = event.with_id(&id.to_string()).with_invocation_id(self.pick(&["i", "j", "k"]));
        event.with_timestamp(self.timestamp()).with_state_delta(&delta)
    }

    pub(crate) fn events(&mut self) -> Vec<Event> {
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
