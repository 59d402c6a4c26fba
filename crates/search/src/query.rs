//! Reads what a person has typed. Any text is a query, and only double quotes have a meaning of their own.

use tantivy::tokenizer::{Token, TokenStream};

use crate::words::{BREAK, Words};

const QUOTES: [char; 6] = ['"', '“', '”', '„', '«', '»'];
/// Words that have only these between them stay together, as in `get_weather`, `3.14` or `mei@example.com`.
const JOINERS: &str = "_-.@/:'’";

/// One or more words, each with its distance from the first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Phrase(pub Vec<(usize, String)>);

/// The phrases that a hit has to have.
pub(crate) fn phrases_of(query: &str) -> Vec<Phrase> {
    let query = query.replace(BREAK, " ");
    let parts: Vec<_> = query.split(QUOTES).collect();
    let mut phrases = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        // A quote that is never closed means nothing.
        let is_quoted = index % 2 == 1 && index + 1 < parts.len();
        let are_together = |a: &Token, b: &Token| {
            let between = part.get(a.offset_to..b.offset_from).unwrap_or_default();
            is_quoted || between.chars().all(|letter| JOINERS.contains(letter))
        };
        phrases.extend(needed_words(part).chunk_by(are_together).map(|words| {
            let with_distance =
                |word: &Token| (word.position - words[0].position, word.text.clone());
            Phrase(words.iter().map(with_distance).collect())
        }));
    }
    phrases.sort_unstable();
    phrases.dedup();
    phrases
}

/// The words of a text, but for the single letters that a pair has too.
fn needed_words(text: &str) -> Vec<Token> {
    let mut words: Vec<Token> = Vec::new();
    Words::of(text).process(&mut |word| match words.last_mut() {
        Some(letter) if letter.position == word.position => *letter = word.clone(),
        Some(pair)
            if pair.position_length == 2
                && word.position_length == 1
                && pair.position + 1 == word.position => {}
        _ => words.push(word.clone()),
    });
    words
}
