//! Search against a plain scan of every session, through random writes, compactions, purges and crashes.

use std::collections::BTreeSet;

use fastrand::Rng;
use sessiondb::{Event, Point, Session, SessionKey, State, Store, Timestamp, disk::FaultyDisk, op};

use crate::{files::all_in_index, open};

const APPS: [&str; 2] = ["a", "b"];
const USERS: [&str; 2] = ["", "梅"];
const IDS: [&str; 3] = ["r", "s", "t"];
const AUTHORS: [&str; 2] = ["planner", "writer"];
const WORDS: [&str; 6] = ["red", "green", "blue", "sky", "北京", "天气好"];

fn pick(rng: &mut Rng, names: &[&'static str]) -> &'static str {
    names[rng.usize(..names.len())]
}

fn words(rng: &mut Rng, most: usize) -> String {
    Vec::from_iter((0..rng.usize(1..=most)).map(|_| pick(rng, &WORDS))).join(" ")
}

fn time(rng: &mut Rng) -> Timestamp {
    Timestamp::from_seconds(rng.u8(..10).into()).unwrap()
}

/// Each has a word that no other has, which starts with `only`.
fn event(rng: &mut Rng) -> Event {
    let text = format!("{} only{}", words(rng, 4), rng.u64(..));
    Event::model(pick(rng, &AUTHORS), &text).with_timestamp(time(rng))
}

/// Many are refused, since their session is missing or exists. The scan sees what came of them.
fn write(store: &Store, rng: &mut Rng) {
    let key = SessionKey::new(pick(rng, &APPS), pick(rng, &USERS), pick(rng, &IDS));
    let point = Point::AfterPosition(rng.u64(1..5));
    let _ = match rng.u8(..24) {
        0 => store.delete(&key).wait().map(drop),
        1..=2 => store.rewind(&key, point).wait().map(drop),
        3 => store.pop(&key).wait().map(drop),
        4..=5 => store.fork(&key, pick(rng, &IDS)).wait().map(drop),
        6 => store.fork(&key, pick(rng, &IDS)).at(point).wait().map(drop),
        7 => store
            .put(Session::new(key, State::new(), vec![event(rng), event(rng)]))
            .wait()
            .map(drop),
        8 if rng.bool() => store.erase_user(key.app(), key.user()).wait().map(drop),
        9 => {
            let mut rewrite = op::Rewrite::new(key);
            rewrite.without.push(1..2);
            rewrite.new_user = Some(pick(rng, &USERS).into());
            store.call(rewrite).wait().map(drop)
        }
        _ => store.append(&key, event(rng)).create_if_missing().wait().map(drop),
    };
}

fn scan(store: &Store) -> Vec<(SessionKey, Event)> {
    let listed = APPS.iter().flat_map(|app| store.list(app).wait().unwrap().sessions);
    let sessions = listed.map(|listed| store.get(&listed.key).wait().unwrap().unwrap());
    sessions
        .flat_map(|Session { key, events, .. }| {
            events.into_iter().map(move |event| (key.clone(), event))
        })
        .collect()
}

/// Returns how many hits it has compared.
fn compare_a_search(store: &Store, rng: &mut Rng) -> usize {
    let phrases = Vec::from_iter((0..rng.usize(..3)).map(|_| words(rng, 2)));
    let mut search =
        op::Search::new(&String::from_iter(phrases.iter().map(|phrase| format!("\"{phrase}\" "))));
    let mut maybe = |names| (rng.u8(..3) == 0).then(|| pick(rng, names).to_owned());
    (search.app, search.user, search.author) = (maybe(&APPS), maybe(&USERS), maybe(&AUTHORS));
    search.since = (rng.u8(..4) == 0).then(|| time(rng));
    search.until = (rng.u8(..4) == 0).then(|| time(rng));
    search.limit = Some(1000);

    let is =
        |wanted: &Option<String>, name: &str| wanted.as_ref().is_none_or(|wanted| wanted == name);
    let matches = |(key, event): &(SessionKey, Event)| {
        let text = event.text().unwrap();
        phrases.iter().all(|phrase| text.contains(phrase))
            && is(&search.app, key.app())
            && is(&search.user, key.user())
            && is(&search.author, &event.author().unwrap())
            && search.since.is_none_or(|since| event.timestamp() >= since)
            && search.until.is_none_or(|until| event.timestamp() <= until)
    };
    let place = |key: SessionKey, event: Event| (key, event.position(), event.text());
    let mut expected = Vec::from_iter(
        scan(store).into_iter().filter(matches).map(|(key, event)| place(key, event)),
    );
    let hits = store.call(search.clone()).wait().unwrap().hits;
    let mut found = Vec::from_iter(hits.into_iter().map(|hit| place(hit.key, hit.event)));
    expected.sort();
    found.sort();
    assert_eq!(found, expected, "{search:?}");

    // A hit whose event is gone is left out, which would hide an entry that the index should have dropped.
    search.offset = expected.len().saturating_sub(1);
    search.limit = Some(1);
    assert_eq!(store.call(search).wait().unwrap().next, None);
    expected.len()
}

#[test]
fn search_agrees_with_a_plain_scan_through_crashes_compactions_and_purges() {
    let mut hit_count = 0;
    for seed in 0..8 {
        let (mut rng, mut disk) = (Rng::with_seed(seed), FaultyDisk::new(seed));
        let mut store = open(&disk);
        for _ in 0..120 {
            (0..rng.u8(..6)).for_each(|_| write(&store, &mut rng));
            match rng.u8(..24) {
                0..=1 => store.compact().wait().unwrap(),
                2..=3 => {
                    store.purge().wait().unwrap();
                    let texts = String::from_iter(
                        scan(&store).iter().map(|(_, event)| event.text().unwrap()),
                    );
                    let mut left: BTreeSet<_> = all_in_index(&disk.after_power_loss());
                    left.retain(|word| word.starts_with("only") && !texts.contains(word));
                    assert_eq!(left, BTreeSet::new(), "seed {seed}");
                }
                crash @ 4..=5 => {
                    disk = if crash == 4 { disk.after_kill() } else { disk.after_power_loss() };
                    store = open(&disk);
                }
                6 => {
                    drop(store);
                    store = open(&disk);
                }
                7..=11 => {}
                _ => hit_count += compare_a_search(&store, &mut rng),
            }
        }
    }
    assert!(hit_count > 1000, "{hit_count}");
}
