//! The fuzz targets, on seeded inputs and on those that once failed.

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

#[test]
fn a_forged_payload_that_is_not_text_causes_no_panic() {
    targets::packs(&[0xfc, 0xd0, 0xfd, 0xfd]);
}
