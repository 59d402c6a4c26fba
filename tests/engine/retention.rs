//! Each app's retention, for sessions and users that are in memory and for those in the catalog.

use std::time::Duration;

use sessiondb::{
    Retention, Session, SessionKey, State, Store, Timestamp, Ttl, op, transport::Stamp,
};

const HOUR: Duration = Duration::from_secs(3600);

/// What the store would delete now.
fn expired(store: &Store) -> Vec<String> {
    let mut keys = store.call(op::Expired::default()).wait().unwrap();
    keys.sort();
    keys.iter().map(|key| format!("{}/{}/{}", key.app(), key.user(), key.id())).collect()
}

fn hours_ago(hours: f64) -> Timestamp {
    Timestamp::from_seconds(Timestamp::now().seconds() - hours * 3600.0).unwrap()
}

fn write_at(store: &Store, time: Timestamp, write: impl op::Operation) {
    store
        .backend()
        .call_blocking(write.into(), Stamp { now: Some(time), ..Stamp::default() })
        .unwrap();
}

#[test]
fn each_app_expires_by_its_own_rule() {
    for is_compacted in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let store = sessiondb::Options::new().keep_expired().open(folder.path()).unwrap();
        let long_ago = hours_ago(5.0);
        write_at(&store, long_ago, op::SetDefaultTtl::new(HOUR.into()));
        for (app, retention) in [
            ("kept", Retention { ttl: Ttl::Never, ..Retention::default() }),
            ("strict", Retention { ttl: (2 * HOUR).into(), from_update: true, user_keys: true }),
        ] {
            write_at(&store, long_ago, op::SetRetention::new(app, retention));
        }
        for app in ["kept", "plain", "strict"] {
            write_at(&store, long_ago, op::Create::new(SessionKey::new(app, "mei", "idle")));
            let mut imported =
                Session::new(SessionKey::new(app, "mei", "imported"), State::new(), Vec::new());
            imported.updated = long_ago;
            store.put(imported).wait().unwrap();
            for (user, time) in
                [("gone", long_ago), ("active", hours_ago(0.5)), ("pinned", long_ago)]
            {
                let mut patch = op::PatchShared::new(app, user);
                patch.set.set("user:units", "C");
                write_at(&store, time, patch);
            }
            let mut pinned = op::Create::new(SessionKey::new(app, "pinned", "s"));
            pinned.ttl = Ttl::Never;
            write_at(&store, long_ago, pinned);
        }
        if is_compacted {
            store.compact().wait().unwrap();
        }
        assert_eq!(
            expired(&store),
            ["plain/mei/idle", "strict/gone/", "strict/mei/idle", "strict/mei/imported"]
        );

        store.close().wait().unwrap();
        let store = Store::open(folder.path()).unwrap();
        assert_eq!(store.users("strict").wait().unwrap(), ["active", "pinned"]);
        assert_eq!(store.stats().wait().unwrap().sessions, 6);
        store.compact().wait().unwrap();
        assert_eq!(store.verify().wait().unwrap().problems, Vec::<String>::new());
        assert_eq!(expired(&store), Vec::<String>::new());
    }
}
