//! What each fuzz target checks. The engine's tests run these too, on the inputs that once failed.

mod parts;
mod tamper;

pub use parts::parts;
use sessiondb::{
    Options,
    adk::{self, Case, Document},
    disk::MemoryDisk,
    transport::{self, Part, Reply, Request},
};
use sessiondb_sim::{Comparison, Dice};
pub use tamper::{packs, segments, snapshots};

/// Whatever is accepted is written as valid JSON, and reads back the same in either case.
pub fn adk_json(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    for name in ["append", "put", "list"] {
        let _ = Request::from_json(name, text);
    }
    let in_session = |document| {
        if let Ok(Document::Session(session)) = document { session.events } else { Vec::new() }
    };
    for event in
        adk::parse_documents(text).into_iter().flat_map(in_session).chain(adk::parse_event(text))
    {
        let _ = (event.text(), event.tool_calls(), event.tool_results(), event.state_delta());
        for case in [Case::Snake, Case::Camel] {
            let json = adk::event_json(&event, case);
            serde_json::from_str::<&serde_json::value::RawValue>(&json).expect("it is valid JSON");
            assert_eq!(adk::parse_event(&json).expect("it can be read back"), event, "{json}");
        }
    }
}

/// No binary message causes a panic, and each event that a server would accept reads back from its JSON.
pub fn binary(input: &[u8]) {
    let mut message = input.to_vec().into();
    let _ = Part::from_binary(&message);
    for name in ["get", "list", "pop", "read_backup"] {
        let _ = Reply::from_binary(name, &message);
    }
    while let Ok((_, request)) = transport::take_call(&mut message) {
        let Ok(mut request) = Request::from_binary(&request) else { continue };
        if request.check_stored_json().is_err() {
            continue;
        }
        let mut json = Vec::new();
        request.write_json(&mut json);
        serde_json::from_slice::<&serde_json::value::RawValue>(&json).expect("it is valid JSON");
        for event in request.events_mut().into_iter().flatten() {
            let json = adk::event_json(event, Case::Snake);
            // Parsing refuses some mistakes of users that do no harm in the store.
            if let Ok(read) = adk::parse_event(&json)
                && !event.id().is_empty()
            {
                assert_eq!((read.id(), read.is_partial()), (event.id(), false), "{json}");
                assert_eq!(read.state_delta(), event.state_delta(), "{json}");
            }
        }
    }
}

/// The input makes the choices of a run against the reference model.
pub fn operations(input: &[u8]) {
    let mut comparison = Comparison::new(Dice::scripted(input.into()));
    let (clock, disk) = (comparison.clock.clone(), MemoryDisk::default());
    let options = Options::new().clock(move || clock.now());
    let open = || options.clone().open_driven(disk.clone()).unwrap().0;
    let mut store = open();
    for _ in 0..input.len() / 16 {
        comparison.step(&store).unwrap();
        match comparison.dice.below(16) {
            0 => store.compact().wait().unwrap(),
            1 => store.purge().wait().unwrap(),
            2 => store = store.close().wait().map(|()| open()).unwrap(),
            _ => {}
        }
    }
    comparison.survey(&store).unwrap();
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
}
