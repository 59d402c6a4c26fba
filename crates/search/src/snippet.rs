//! The text around the first match, with the matches marked.

use std::ops::Range;

use sessiondb::Snippet;
use tantivy::tokenizer::TokenStream;

use crate::{query::Phrase, words::Words};

/// About how many characters come before the first match, and how many there are from it on.
const LETTERS_BEFORE: usize = 40;
const LETTERS_AFTER: usize = 120;
/// An end of the snippet moves by up to so many bytes, so as not to cut a word.
const MOST_SHIFTED_BYTES: usize = 16;

pub(crate) fn snippet(text: &str, phrases: &[Phrase]) -> Snippet {
    let matches = matches_in(text, phrases);
    let first = matches.first().cloned().unwrap_or_default();
    let Range { start, end } = window(text, first.start);
    let mut parts = Vec::new();
    let mut offset = start;
    for found in matches.iter().take_while(|found| found.start < end) {
        let found_end = found.end.min(end);
        parts.extend([&text[offset..found.start], &text[found.start..found_end]].map(on_one_line));
        offset = found_end;
    }
    parts.push(on_one_line(&text[offset..end]) + if end < text.len() { "…" } else { "" });
    if start > 0 {
        parts[0].insert(0, '…');
    }
    Snippet { parts }
}

/// A word of the text that some phrase has.
struct Candidate<'a> {
    position: usize,
    word: &'a str,
    bytes: Range<usize>,
}

/// The parts of the text that match, in order. Those that touch are joined.
fn matches_in(text: &str, phrases: &[Phrase]) -> Vec<Range<usize>> {
    let mut wanted: Vec<&str> =
        phrases.iter().flat_map(|phrase| &phrase.0).map(|(_, word)| &**word).collect();
    wanted.sort_unstable();
    let mut candidates = Vec::new();
    Words::of(text).process(&mut |word| {
        if let Ok(index) = wanted.binary_search(&&*word.text) {
            let bytes = word.offset_from..word.offset_to;
            candidates.push(Candidate { position: word.position, word: wanted[index], bytes });
        }
    });
    let find = |position: usize, word: &str| {
        let from = &candidates[candidates.partition_point(|other| other.position < position)..];
        from.iter().take_while(|other| other.position == position).find(|other| other.word == word)
    };
    let mut matches: Vec<Range<usize>> = Vec::new();
    for (first, Phrase(words)) in
        candidates.iter().flat_map(|first| phrases.iter().map(move |phrase| (first, phrase)))
    {
        let end = words.iter().try_fold(0, |_, (distance, word)| {
            Some(find(first.position + distance, word)?.bytes.end)
        });
        match (end, matches.last_mut()) {
            (Some(end), Some(last)) if first.bytes.start <= last.end => {
                last.end = last.end.max(end)
            }
            (Some(end), _) => matches.push(first.bytes.start..end),
            (None, _) => {}
        }
    }
    matches
}

/// The part of the text to show for a match that starts at `at`.
fn window(text: &str, at: usize) -> Range<usize> {
    let (before, after) = text.split_at(at);
    let start = before.char_indices().nth_back(LETTERS_BEFORE).map_or(0, |(start, _)| {
        let space = before[start..].find(' ').filter(|shift| *shift < MOST_SHIFTED_BYTES);
        start + space.map_or(0, |shift| shift + 1)
    });
    let length = after.char_indices().nth(LETTERS_AFTER).map_or(after.len(), |(end, _)| {
        after[..end].rfind(' ').filter(|space| end - space < MOST_SHIFTED_BYTES).unwrap_or(end)
    });
    start..at + length
}

/// Each run of white space or control characters becomes one space.
fn on_one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for letter in text.chars() {
        if !letter.is_whitespace() && !letter.is_control() {
            line.push(letter);
        } else if !line.ends_with(' ') {
            line.push(' ');
        }
    }
    line
}
