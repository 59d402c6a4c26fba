//! The fuzz targets, on seeded inputs and on those that once failed.

use sessiondb::{
    Event, Session, State, op,
    transport::{self, Reply, Request, Stamp},
};

#[path = "../../fuzz/src/lib.rs"]
mod targets;

#[test]
fn seeded_inputs_pass_every_target() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for target in [targets::segments, targets::packs, targets::snapshots, targets::operations] {
        (0..300).for_each(|round| target(&Vec::from_iter((0..round % 50).map(|_| rng.u8(..)))));
    }
    targets::adk_json(include_bytes!("../fixtures/adk/saved_sessions/weather.session.json"));
}

/// Set `SESSIONDB_FUZZ_SEEDS` to a range such as `0..100000` for a longer run.
#[test]
fn seeded_edits_to_any_part_of_a_store_cause_no_panic() {
    let seeds = std::env::var("SESSIONDB_FUZZ_SEEDS").unwrap_or("0..400".into());
    let (start, end) = seeds.split_once("..").unwrap();
    let panics = |seed: &u64| std::panic::catch_unwind(|| targets::parts(&edits(*seed))).is_err();
    let failed = (start.parse().unwrap()..end.parse().unwrap()).filter(panics);
    assert_eq!(Vec::from_iter(failed), [0; 0]);
}

/// Few edits get furthest, since most of them make their part unreadable.
fn edits(seed: u64) -> Vec<u8> {
    let rng = &mut fastrand::Rng::with_seed(seed);
    let mut input = vec![rng.u8(..)];
    for _ in 0..[1, 2, 3, 4, 8, 40][rng.usize(..6)] {
        input.extend([(); 5].map(|()| rng.u8(..)));
        // Small numbers are tags and counts, and those from 251 on begin a long number.
        input.push([rng.u8(..), rng.u8(..4), rng.u8(251..)][rng.usize(..3)]);
    }
    input
}

#[test]
fn a_forged_payload_that_is_not_text_causes_no_panic() {
    targets::packs(&[0xfc, 0xd0, 0xfd, 0xfd]);
}

#[test]
fn seeded_edits_to_binary_messages_pass_their_target() {
    let event = Event::model("agent", "Sunny.").with_id("e").with_state("user:days", 3);
    let (key, events) = (crate::key("s"), vec![event, Event::binary(b"bytes").with_id("b")]);
    let session = Session::new(key.clone(), State::new().with("city", "Leeds"), events.clone());
    let mut messages = [Vec::new(), Vec::new()];
    Reply::Get(Some(session.clone())).write_binary(&mut messages[0]);
    for request in [Request::from(op::Append::new(key, events)), op::Put::new(session).into()] {
        transport::write_call(Stamp::default(), &request.to_binary(), &mut messages[1]);
    }
    let rng = &mut fastrand::Rng::with_seed(1);
    for round in 0..20_000 {
        let mut message = messages[round % 2].clone();
        for _ in 0..rng.usize(..4) {
            let (place, other) = (rng.usize(..message.len()), rng.usize(..message.len()));
            message[place] = [rng.u8(..), rng.u8(251..), message[other]][rng.usize(..3)];
        }
        targets::binary(&message);
    }
}
