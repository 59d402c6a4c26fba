//! Recognizes what is left in files of the large values that the dice make.
//!
//! A value is a series of lines that all name one topic. So any piece of it tells its topic.

use std::collections::BTreeSet;

use memchr::memmem;
use sessiondb::disk::FaultyDisk;

use crate::file_contents;

/// The topic, which is one letter, follows this.
pub(crate) const MARK: &str = "topic=";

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
