//! The keys of the catalog's rows. Their bytes sort as what they stand for does.
//!
//! | Key | Row |
//! |---|---|
//! | `a` app | the app |
//! | `b` app user | the user |
//! | `s` app user `0` id | the session |
//! | `s` app user `1` updated id | none: it lists the user's sessions |
//! | `o` app updated user id | none: it lists the app's sessions |
//! | `i` id app user | none: it finds sessions by id |
//! | `d` deadline app user id | none: it finds expired sessions that have their own time to live |
//! | `t` app touched user id | none: it finds expired sessions that have the default one |
//! | `u` app updated user id | none: the same, for those that were put with an earlier update time |
//! | `v` app touched user | none: it finds the idle users who have state and no sessions |
//! | `w` app `0` tag updated user id | none: it lists the app's sessions that have a value |
//! | `w` app `1` user tag updated id | none: the same for one user |
//! | `m`, the key of an app, a user or a session, write | a marker for the change feed |
//! | `p` piece | the slot that holds the piece |
//!
//! A user's sessions and their list are neighbours, so that one page often has all that a write
//! changes. The users are apart from them, and so take few pages, which stay in the cache.

use std::{borrow::Cow, ops::Range};

use bytes::Bytes;

use super::{
    piece::PieceId,
    stored::{Marker, OwnerKey, OwnerRef, SessionHead, SessionMeta, ValueTag},
};
use crate::{
    SessionKey, Timestamp, Ttl,
    model::{
        KeyRef, Malformed, codec,
        feed::{Level, Topic},
    },
};

const APPS: u8 = b'a';
const USERS: u8 = b'b';
const DEADLINES: u8 = b'd';
const IDS: u8 = b'i';
const MARKERS: u8 = b'm';
const APP_LISTS: u8 = b'o';
const PIECES: u8 = b'p';
const SESSIONS: u8 = b's';
const IDLE_TIMES: u8 = b't';
const PUT_UPDATES: u8 = b'u';
const IDLE_USERS: u8 = b'v';
const TAGGED_LISTS: u8 = b'w';

/// What follows a user's name among the sessions.
const USER_SESSIONS: u8 = 0;
const USER_LIST: u8 = 1;

/// What follows an app's name among the tagged lists.
const OF_APP: u8 = 0;
const OF_USER: u8 = 1;

/// In a text, a zero byte is followed by one of these: it is the end, or it is a real zero.
const END_OF_TEXT: u8 = 1;
const REAL_ZERO: u8 = 2;

/// A key, or the start of many.
#[derive(Clone, PartialEq)]
pub(crate) struct Key(Vec<u8>);

impl Key {
    fn new(section: u8) -> Self {
        Self(Vec::with_capacity(96)).byte(section)
    }

    fn byte(mut self, byte: u8) -> Self {
        self.0.push(byte);
        self
    }

    fn text(mut self, text: &str) -> Self {
        for part in text.split_inclusive('\0') {
            self.0.extend_from_slice(part.as_bytes());
            self.0.extend(part.ends_with('\0').then_some(REAL_ZERO));
        }
        self.byte(0).byte(END_OF_TEXT)
    }

    fn time(mut self, time: Timestamp) -> Self {
        self.0.extend(time.to_sorting_bytes());
        self
    }

    fn number(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Every key that starts with this one.
    pub fn all(self) -> Range<Vec<u8>> {
        let mut end = self.0.clone();
        while end.pop_if(|last| *last == u8::MAX).is_some() {}
        *end.last_mut().expect("a key starts with a letter") += 1;
        self.0..end
    }
}

impl From<Key> for Bytes {
    fn from(key: Key) -> Self {
        key.0.into_boxed_slice().into()
    }
}

pub(crate) fn everything() -> Range<Vec<u8>> {
    Vec::new()..vec![u8::MAX]
}

/// The keys of all apps and all users.
pub(crate) fn all_owners() -> Range<Vec<u8>> {
    Key::new(APPS).all().start..Key::new(USERS).all().end
}

/// The keys of all sessions, with their users' lists between them.
pub(crate) fn all_sessions() -> Range<Vec<u8>> {
    Key::new(SESSIONS).all()
}

/// The start of the keys of the apps, or with an app, of its users.
pub(crate) fn owners(app: Option<&str>) -> Key {
    app.map_or_else(|| Key::new(APPS), |app| Key::new(USERS).text(app))
}

pub(crate) fn owner(OwnerRef { app, user }: OwnerRef<'_>) -> Key {
    owners(user.and(Some(app))).text(user.unwrap_or(app))
}

pub(crate) fn sessions_of(app: &str, user: &str) -> Key {
    Key::new(SESSIONS).text(app).text(user).byte(USER_SESSIONS)
}

pub(crate) fn session(key: KeyRef<'_>) -> Key {
    sessions_of(key.app, key.user).text(key.id)
}

/// The start of the keys that list an owner's sessions: all of them, or those that have a tag.
pub(crate) fn list(OwnerRef { app, user }: OwnerRef<'_>, tag: Option<ValueTag>) -> Key {
    match (user, tag) {
        (Some(user), None) => Key::new(SESSIONS).text(app).text(user).byte(USER_LIST),
        (None, None) => Key::new(APP_LISTS).text(app),
        (Some(user), Some(tag)) => {
            Key::new(TAGGED_LISTS).text(app).byte(OF_USER).text(user).number(tag.0)
        }
        (None, Some(tag)) => Key::new(TAGGED_LISTS).text(app).byte(OF_APP).number(tag.0),
    }
}

/// The start of the keys in a list that have one update time.
pub(crate) fn time_in_list(owner: OwnerRef<'_>, tag: Option<ValueTag>, updated: Timestamp) -> Key {
    list(owner, tag).time(updated)
}

/// A place in an owner's list, which may belong to a session of another user.
pub(crate) fn place_in_list(
    owner: OwnerRef<'_>,
    tag: Option<ValueTag>,
    updated: Timestamp,
    key: KeyRef<'_>,
) -> Key {
    let at_time = time_in_list(owner, tag, updated);
    match owner.user.map(|user| key.user.cmp(user)) {
        None => at_time.text(key.user).text(key.id),
        Some(std::cmp::Ordering::Less) => at_time.byte(0).byte(0),
        Some(std::cmp::Ordering::Equal) => at_time.text(key.id),
        Some(std::cmp::Ordering::Greater) => at_time.byte(u8::MAX),
    }
}

/// The start of the keys of all topics of one level, or of those in one app.
pub(crate) fn topics(level: Level, app: Option<&str>) -> Key {
    let section = Key::new(match level {
        Level::App => APPS,
        Level::User => USERS,
        Level::Session => SESSIONS,
    });
    app.into_iter().fold(section, Key::text)
}

/// The key of a topic's own row.
pub(crate) fn topic(topic: &Topic) -> Key {
    match topic.level {
        Level::Session => session(topic.key.parts()),
        Level::App | Level::User => owner(OwnerRef { app: topic.key.app(), user: topic.user() }),
    }
}

pub(crate) fn all_markers() -> Range<Vec<u8>> {
    Key::new(MARKERS).all()
}

/// The start of the keys of the markers of the topics whose own keys start with `topics`.
pub(crate) fn markers(topics: Key) -> Key {
    let mut key = Key::new(MARKERS);
    key.0.extend(topics.0);
    key
}

pub(crate) fn marker(of: &Topic, marker: &Marker) -> Key {
    markers(topic(of)).number(marker.sequence.0)
}

pub(crate) fn with_id(id: &str) -> Key {
    Key::new(IDS).text(id)
}

pub(crate) fn deadlines() -> Key {
    Key::new(DEADLINES)
}

pub(crate) fn idle_times(app: &str) -> Key {
    Key::new(IDLE_TIMES).text(app)
}

pub(crate) fn put_updates(app: &str) -> Key {
    Key::new(PUT_UPDATES).text(app)
}

pub(crate) fn idle_users(app: &str) -> Key {
    Key::new(IDLE_USERS).text(app)
}

/// The key by which a user's state is expired. `idle_since` is [`Owner::idle_since`](super::stored::Owner::idle_since).
pub(crate) fn mention_of_user(owner: OwnerRef<'_>, idle_since: Option<Timestamp>) -> Option<Key> {
    Some(idle_users(owner.app).time(idle_since?).text(owner.user?))
}

pub(crate) fn pieces() -> Key {
    Key::new(PIECES)
}

pub(crate) fn piece(id: &PieceId) -> Key {
    let mut key = pieces();
    codec::encode(id, &mut key.0);
    key
}

/// The keys by which a session is listed, found and expired.
pub(crate) fn mentions(key: KeyRef<'_>, meta: &SessionMeta, tags: &[ValueTag]) -> Vec<Key> {
    let SessionHead { ttl, touched, put_update, .. } = meta.head;
    let expiry = match ttl {
        Ttl::Never => [None, None],
        Ttl::Idle(idle) => [Some(deadlines().time(touched + idle).text(key.app)), None],
        Ttl::Default => [
            Some(idle_times(key.app).time(touched)),
            put_update.map(|updated| put_updates(key.app).time(updated)),
        ],
    };
    let expiry = expiry.map(|start| Some(start?.text(key.user).text(key.id)));
    let places = [None].into_iter().chain(tags.iter().copied().map(Some)).flat_map(|tag| {
        let owners = [OwnerRef::user_of(key), OwnerRef::app_of(key)];
        owners.map(|owner| place_in_list(owner, tag, meta.updated, key))
    });
    let by_id = with_id(key.id).text(key.app).text(key.user);
    places.chain([by_id]).chain(expiry.into_iter().flatten()).collect()
}

/// What a row is about.
pub(crate) enum Subject {
    Owner(OwnerKey),
    Session(SessionKey),
    /// A row that only points to a session, or with an empty id to a user, with the time that it is sorted by, if any.
    Mention(Timestamp, SessionKey),
    Piece(PieceId),
    Marker(Topic),
}

const MALFORMED: Malformed = Malformed("a key of the catalog makes no sense");

impl Subject {
    pub fn of(key: &[u8]) -> Result<Self, Malformed> {
        let mut rest = KeyReader(key);
        let mention = |time, [app, user, id]: [Cow<'_, str>; 3]| {
            Self::Mention(time, SessionKey::new(&app, &user, &id))
        };
        Ok(match rest.byte()? {
            APPS => Self::Owner(OwnerRef { app: &rest.text()?, user: None }.into()),
            PIECES => Self::Piece(codec::decode(rest.0)?),
            DEADLINES => mention(rest.time()?, [rest.text()?, rest.text()?, rest.text()?]),
            IDS => {
                let id = rest.text()?;
                mention(Timestamp::MIN, [rest.text()?, rest.text()?, id])
            }
            IDLE_USERS => {
                let app = rest.text()?;
                mention(rest.time()?, [app, rest.text()?, "".into()])
            }
            APP_LISTS | IDLE_TIMES | PUT_UPDATES => {
                let app = rest.text()?;
                mention(rest.time()?, [app, rest.text()?, rest.text()?])
            }
            USERS => {
                let (app, user) = (rest.text()?, rest.text()?);
                Self::Owner(OwnerRef { app: &app, user: Some(&user) }.into())
            }
            SESSIONS => {
                let (app, user) = (rest.text()?, rest.text()?);
                match rest.byte()? {
                    USER_SESSIONS => Self::Session(SessionKey::new(&app, &user, &rest.text()?)),
                    USER_LIST => mention(rest.time()?, [app, user, rest.text()?]),
                    _ => return Err(MALFORMED),
                }
            }
            TAGGED_LISTS => {
                let app = rest.text()?;
                let user = (rest.byte()? == OF_USER).then(|| rest.text()).transpose()?;
                rest.0.split_off(..size_of::<ValueTag>()).ok_or(MALFORMED)?;
                mention(rest.time()?, [app, user.map_or_else(|| rest.text(), Ok)?, rest.text()?])
            }
            MARKERS if rest.0.first() != Some(&MARKERS) => {
                Self::Marker(Self::of(rest.0)?.into_topic().ok_or(MALFORMED)?)
            }
            _ => return Err(MALFORMED),
        })
    }

    /// The app, user or session, if the row is its own.
    pub fn into_topic(self) -> Option<Topic> {
        match self {
            Self::Owner(name) => Some(Topic::owner(name.parts().app, name.parts().user)),
            Self::Session(key) => Some(Topic::session(key)),
            Self::Mention(..) | Self::Piece(_) | Self::Marker(_) => None,
        }
    }
}

/// The part of a key that is still to be read.
struct KeyReader<'a>(&'a [u8]);

impl<'a> KeyReader<'a> {
    fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(MALFORMED)
    }

    fn time(&mut self) -> Result<Timestamp, Malformed> {
        let bytes;
        (bytes, self.0) = self.0.split_first_chunk().ok_or(MALFORMED)?;
        Ok(Timestamp::from_sorting_bytes(*bytes))
    }

    fn text(&mut self) -> Result<Cow<'a, str>, Malformed> {
        let mut text = Cow::Borrowed("");
        loop {
            let (part, rest) = self.0.split_at(memchr::memchr(0, self.0).ok_or(MALFORMED)?);
            text += str::from_utf8(part).or(Err(MALFORMED))?;
            self.0 = &rest[1..];
            match self.byte()? {
                END_OF_TEXT => return Ok(text),
                REAL_ZERO => text += "\0",
                _ => return Err(MALFORMED),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_sorts_by_time_user_and_id_and_reads_back() {
        let texts = ["", "\0", "\0\0", "\0a", "\u{1}", "a", "a\0", "ab", "\u{10ffff}"];
        let times =
            [-1e300, -1.5, 0.0, 1e-300, 1.8e9].map(|at| Timestamp::from_seconds(at).unwrap());
        let mut previous = Vec::new();
        for time in times.into_iter().chain([Timestamp::from_nanos(1_800_000_000_000_000_001)]) {
            for (user, id) in texts.iter().flat_map(|user| texts.map(|id| (*user, id))) {
                let key = KeyRef { app: "a\0", user, id };
                let bytes = place_in_list(OwnerRef::app_of(key), None, time, key).0;
                assert!(previous < bytes, "{time:?} {key:?}");
                let Ok(Subject::Mention(found_time, found)) = Subject::of(&bytes) else { panic!() };
                assert_eq!((found_time, found.parts()), (time, key));
                previous = bytes;
            }
        }
    }
}
