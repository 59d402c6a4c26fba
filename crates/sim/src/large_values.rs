//! Makes large values that often repeat or grow, and recognizes what is left of them in files.
//!
//! A value is a series of lines that all name one topic. So any piece of it tells its topic.

use std::collections::BTreeSet;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use memchr::memmem;
use sessiondb::disk::FaultyDisk;

use crate::{Dice, file_contents};

/// The topic, which is one letter, follows this.
const MARK: &str = "topic=";

/// A longer value of a topic starts with each shorter one, as a list that grows does.
pub(crate) fn draw(dice: &mut Dice) -> String {
    let topic_count = dice.pick(&[2, 26]);
    let topic = char::from(b'a' + dice.below(topic_count) as u8);
    // The longest is large at the usual sizes too.
    let line_count = if dice.one_in(30) { 1_200 } else { dice.pick(&[4, 50, 51, 70, 150]) };
    let lines: String =
        (0..line_count).map(|line| format!("{MARK}{topic} line {line}, ")).collect();
    match dice.below(5) {
        0 => format!("{MARK}{topic} {}", BASE64_STANDARD.encode(lines)),
        1 => format!("{MARK}{topic} {}.", BASE64_URL_SAFE_NO_PAD.encode(lines + "~~~???")),
        _ => lines,
    }
}

/// The topics of the values that `bytes` has a part of.
pub(crate) fn topics_in(bytes: &[u8]) -> impl Iterator<Item = char> {
    let marked = memmem::find_iter(bytes, MARK).filter_map(|at| bytes.get(at + MARK.len()..));
    // Where a piece ends within a line, anything may follow.
    marked
        .filter(|rest| rest.get(1..4) == Some(b" li") || rest.get(1..6) == Some(b" dG9w"))
        .map(|rest| char::from(rest[0]))
}

/// The topics that any file has, plain or compressed, whether or not the store refers to them.
pub(crate) fn topics_on(disk: &FaultyDisk) -> BTreeSet<(char, String)> {
    let mut found = BTreeSet::new();
    for (name, bytes) in disk.files() {
        let contents = file_contents(&name, &bytes);
        let topics = BTreeSet::from_iter(contents.iter().flat_map(|bytes| topics_in(bytes)));
        found.extend(topics.into_iter().map(|topic| (topic, name.clone())));
    }
    found
}
