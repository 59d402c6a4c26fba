//! What is stored comes back exactly, or is refused whole.

use sessiondb::{Error, Event, Json, Session, SessionKey, State, Store, Timestamp, limits};

use crate::{in_every_form, key, read};

#[test]
fn numbers_key_order_and_nul_are_exact() {
    let text = r#"{"z\u0000":"\u0000","big":9007199254740993,"huge":18446744073709551616,"a":[-0.0,0.30000000000000004,{"b":1,"a":2}]}"#;
    let event = Event::user("").with_state_delta(&State::parse(text).unwrap());
    in_every_form(
        |store| drop(store.append(&key("s"), event.clone()).create_if_missing().wait()),
        |store| {
            let session = read(store, "s");
            assert_eq!(session.state.to_json().as_str(), text);
            assert_eq!(session.events[0].state_delta().to_json().as_str(), text);
        },
    );
}

#[test]
fn non_finite_floats_are_valid_json_and_no_string_is_taken_for_one() {
    let python = r#"{"a":NaN,"b":[-Infinity,Infinity],"c":"NaN","NaN":"x NaN \" NaN"}"#;
    let json = State::parse(python).unwrap().to_json();
    assert_eq!(json.to::<serde_json::Value>().unwrap()["b"][0], "-Infinity");
    assert_eq!(json.to_python_text(), python);
    assert!(!Json::from(f64::NAN).same_value(&"NaN".into()));
    assert_eq!(Json::from(f64::NEG_INFINITY).to_python_text(), "-Infinity");
}

#[test]
fn a_delta_replaces_whole_values_and_null_is_one() {
    let set = |store: &Store, name, value| {
        let event = Event::user("").with_state(name, Json::parse(value).unwrap());
        store.append(&key("s"), event).create_if_missing().wait().unwrap();
    };
    in_every_form(
        |store| {
            [("k", r#"{"x":1}"#), ("k", r#"{"y":2}"#), ("n", "null")]
                .into_iter()
                .for_each(|(k, v)| set(store, k, v))
        },
        |store| assert_eq!(read(store, "s").state.to_json().as_str(), r#"{"k":{"y":2},"n":null}"#),
    );
}

#[test]
fn temp_keys_are_stored_nowhere() {
    let state = State::new().with("temp:t", 1).with("k", 2);
    in_every_form(
        |store| {
            store.create(&key("s")).state(state.clone()).wait().unwrap();
            store.append(&key("s"), Event::user("").with_state_delta(&state)).wait().unwrap();
            store.patch(&key("s")).set_all(&state).wait().unwrap();
        },
        |store| {
            let (session, kept) = (read(store, "s"), State::new().with("k", 2));
            assert_eq!((&session.state, &session.events[0].state_delta()), (&kept, &kept));
        },
    );
}

#[test]
fn any_text_is_a_key_and_any_bytes_a_payload() {
    let keys = [("a/b", "", ".."), ("会话：🌙", "\0", " s "), ("a", "bc", ""), ("ab", "c", "")];
    let keys = keys.map(|(app, user, id)| SessionKey::new(app, user, id));
    let go_zero_time = Timestamp::from_nanos(-62_135_596_800_000_000_000);
    let event = Event::binary(&Vec::from_iter(0..=255)).with_timestamp(go_zero_time);
    in_every_form(
        |store| {
            keys.iter()
                .for_each(|key| drop(store.append(key, event.clone()).create_if_missing().wait()))
        },
        |store| {
            for key in &keys {
                let session = store.get(key).wait().unwrap().unwrap();
                assert_eq!((session.events, session.updated), (vec![event.clone()], go_zero_time));
            }
        },
    );
}

#[test]
fn input_past_a_limit_is_refused_and_changes_nothing() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Json::parse(&nested(limits::JSON_DEPTH)).unwrap().to::<serde_json::Value>().is_ok());
    assert!(Json::parse(&nested(220)).unwrap_err().to_string().contains("220 deep"));
    assert!(Json::parse("1 2").is_err());

    let store = Store::in_memory().unwrap();
    let before = store.create(&key("s")).wait().unwrap();
    let long = "x".repeat(limits::ID_BYTES + 1);
    for event in [
        Event::user("").with_id(&long),
        Event::user("").with_id(""),
        Event::binary(&vec![0; limits::APPEND_BYTES]),
    ] {
        let refused = store.append_all(&key("s"), [Event::user("good"), event]).wait();
        assert!(matches!(refused, Err(Error::InvalidInput(_))), "{refused:?}");
    }
    assert!(matches!(store.create(&key(&long)).wait(), Err(Error::InvalidInput(_))));
    assert_eq!(read(&store, "s"), before);
}

#[test]
fn a_session_larger_than_an_append_is_put_whole() {
    let events: Vec<_> = (0..9).map(|byte| Event::binary(&vec![byte; 8 << 20])).collect();
    let session = Session::new(key("s"), State::new().with("k", 1), events);
    in_every_form(
        |store| drop(store.put(session.clone()).wait()),
        |store| assert_eq!(read(store, "s").events, session.events),
    );
}

#[test]
fn many_keys_are_removed_at_once_and_endless_removals_are_refused() {
    let store = Store::in_memory().unwrap();
    let names = Vec::from_iter((0..1000).map(|index| index.to_string()));
    store.create(&key("s")).state(names.iter().map(|name| (name, 1)).collect()).wait().unwrap();
    let remove = |remove| {
        let mut patch = sessiondb::op::Patch::new(key("s"));
        patch.remove = remove;
        store.call(patch).wait()
    };
    assert_eq!(
        remove(names[1..999].into()).unwrap().state.to_json().as_str(),
        r#"{"0":1,"999":1}"#
    );
    assert!(matches!(remove(vec![String::new(); 3_000_000]), Err(Error::InvalidInput(_))));
}
