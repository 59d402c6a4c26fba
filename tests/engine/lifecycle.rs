//! Expiry, erasure, and the space that comes back.

use std::time::{Duration, Instant};

use sessiondb::{
    Event, Options, Point, Session, SessionKey, State, Store, Ttl,
    disk::{FaultyDisk, MemoryDisk},
    testing::Driver,
};
use sessiondb_sim::Clock;
use sessiondb_workload::conversation;

use crate::{at, has_text, holders, key, open, read, say};

const MARKER: &str = "a-secret-that-must-go";

fn driven(disk: &FaultyDisk, options: Options) -> (Store, Driver, Clock) {
    let clock = Clock::default();
    let own = clock.clone();
    let (store, driver) = options.clock(move || own.now()).open_driven(disk.clone()).unwrap();
    (store, driver, clock)
}

#[test]
fn expiry_goes_by_idle_time_on_the_stores_clock() {
    let (store, driver, clock) = driven(&FaultyDisk::new(1), Options::new());
    let left = || {
        Vec::from_iter(
            store.list("app").wait().unwrap().sessions.iter().map(|s| s.key.id().to_owned()),
        )
    };
    for (id, ttl) in [
        ("idle", Ttl::Idle(Duration::from_secs(10))),
        ("busy", Duration::from_secs(10).into()),
        ("plain", Ttl::Default),
        ("pinned", Ttl::Never),
    ] {
        store.create(&key(id)).ttl(ttl).wait().unwrap();
    }
    clock.advance(9);
    store.append(&key("busy"), Event::user("").with_timestamp(at(0.0))).wait().unwrap();
    clock.advance(2);
    driver.expire().unwrap();
    assert_eq!(left(), ["busy", "pinned", "plain"]);
    store.set_default_ttl(Duration::from_secs(10)).wait().unwrap();
    clock.advance(9);
    driver.expire().unwrap();
    assert_eq!(left(), ["pinned", "plain"]);
    clock.advance(1);
    driver.expire().unwrap();
    assert_eq!(left(), ["pinned"]);
}

#[test]
fn a_running_store_expires_and_compacts_by_itself() {
    let store =
        Options::new().compact_after(Duration::ZERO).open_on(MemoryDisk::default()).unwrap();
    store.create(&key("s")).ttl(Duration::from_millis(1)).wait().unwrap();
    let start = Instant::now();
    while store.stats().wait().is_ok_and(|stats| stats.sessions > 0 || stats.compactions == 0) {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn nothing_erased_rewound_or_expired_remains_after_a_purge() {
    for is_by_itself in [false, true] {
        let disk = FaultyDisk::new(1);
        let (store, driver, clock) = driven(&disk, Options::new().compact_after_bytes(200_000));
        let erased = SessionKey::new("app", MARKER, MARKER);
        let secret =
            || Event::user(&format!("{MARKER} {}", "x".repeat(500))).with_state(MARKER, MARKER);
        store.create(&key("expired")).ttl(Duration::from_secs(5)).wait().unwrap();
        for round in 0..600 {
            say(&store, "kept", &round.to_string());
            store
                .append(&erased, secret().with_state("user:k", MARKER))
                .create_if_missing()
                .wait()
                .unwrap();
            store.append(&key("expired"), secret()).wait().unwrap();
            store.append(&key("rewound"), secret()).create_if_missing().wait().unwrap();
            driver.prepare_segment().unwrap();
            driver.compact_if_due().unwrap();
        }
        for kind in ["segment", "spare", "pack", "catalog"] {
            assert!(
                holders(&disk, MARKER).iter().any(|name| name.starts_with(kind)),
                "no {kind} in {:?}",
                holders(&disk, MARKER)
            );
        }
        store.erase_user("app", MARKER).wait().unwrap();
        store.pop(&key("rewound")).request_id(1).wait().unwrap();
        store.rewind(&key("rewound"), Point::Start).wait().unwrap();
        clock.advance(5);
        driver.expire().unwrap();
        if is_by_itself {
            clock.advance(24 * 3600);
            assert!(driver.compact_if_due().unwrap() && !driver.compact_if_due().unwrap());
        } else {
            store.purge().wait().unwrap();
        }
        assert_eq!(
            (holders(&disk, MARKER), holders(&disk.after_power_loss(), MARKER)),
            (vec![], vec![])
        );
        assert_eq!(read(&store, "kept").events.len(), 600);
    }
}

#[test]
fn under_churn_the_disk_stays_within_twice_the_live_data() {
    const LIVE: usize = 200;
    const LOG_BYTES: u64 = 256 << 10;
    let (store, driver, _) =
        driven(&FaultyDisk::new(1), Options::new().compact_after_bytes(LOG_BYTES));
    let (mut rng, mut live) = (fastrand::Rng::with_seed(1), Vec::new());
    let live_bytes = (LIVE * 20 * 1000) as u64;
    for index in 0..LIVE * 10 {
        store
            .put(Session::new(
                key(&index.to_string()),
                State::new(),
                conversation(index as u64, 20, 1000),
            ))
            .wait()
            .unwrap();
        live.push(index);
        if live.len() > LIVE {
            store.delete(&key(&live.swap_remove(rng.usize(..LIVE)).to_string())).wait().unwrap();
        }
        driver.compact_if_due().unwrap();
        let stats = store.stats().wait().unwrap();
        assert!(stats.disk_bytes() <= 2 * live_bytes + 4 * LOG_BYTES, "{stats:?}");
    }
}

#[test]
fn a_session_that_has_expired_can_still_be_kept() {
    let (disk, clock) = (FaultyDisk::new(1), Clock::default());
    let own = clock.clone();
    disk.set_true_time(move || own.now());
    open(&disk).create(&key("s")).ttl(Duration::from_secs(1)).wait().unwrap();
    clock.advance(10);
    let store = Options::new().keep_expired().open_on(disk.clone()).unwrap();
    store.set_ttl(&key("s"), sessiondb::Ttl::Never).wait().unwrap();
    drop(store);
    assert_eq!(read(&open(&disk), "s").expires, None);
}

#[test]
fn a_write_that_finds_an_erased_user_gone_does_not_store_their_id_again() {
    let (disk, erased) = (FaultyDisk::new(1), SessionKey::new("app", "mei@example.com", "s"));
    let store = open(&disk);
    store.create(&erased).wait().unwrap();
    store.erase_user("app", erased.user()).wait().unwrap();
    store.purge().wait().unwrap();
    let age = Duration::from_secs(1);
    assert_eq!(store.erase_user("app", erased.user()).wait().unwrap(), 0);
    store.erase_user("app", erased.user()).request_id(1).first_sent_ago(age).wait().unwrap();
    store.delete(&erased).request_id(2).first_sent_ago(age).wait().unwrap();
    store.patch_shared("app", erased.user()).remove("user:k").wait().unwrap();
    assert!(!has_text(&disk, erased.user()));
}
