//! Splits text into words, in the same way for the index, for queries and for snippets.
//!
//! Nothing shows where a word of Chinese, Japanese or Thai ends. So there each letter is a word, and so is
//! each pair of neighbours. A query is then a phrase of pairs, which finds any run of letters.

use tantivy::tokenizer::{Token, TokenStream, Tokenizer};

use crate::letters::{Class, class_of, is_attached, push_folded};

/// No phrase matches across this character.
pub(crate) const BREAK: char = '\u{2029}';
/// It ends a word, except in a script without spaces, where it only shows where a line may break.
const ZERO_WIDTH_SPACE: char = '\u{200b}';
/// Only about so much of a word counts.
const LONGEST_WORD_BYTES: usize = 128;

#[derive(Clone)]
pub(crate) struct WordSplitter;

impl Tokenizer for WordSplitter {
    type TokenStream<'a> = Words<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Words<'a> {
        Words::of(text)
    }
}

/// The words of a text, by position. A pair has the position of its first letter, and a length of 2.
pub(crate) struct Words<'a> {
    text: &'a str,
    /// How much of the text has been read.
    offset: usize,
    next_position: usize,
    word: Token,
    /// The second letter of the pair that was given last, which is the next word.
    second: Token,
    has_second: bool,
    /// Whether the last word is a letter that can begin a pair.
    is_unspaced: bool,
}

impl<'a> Words<'a> {
    pub fn of(text: &'a str) -> Self {
        let (word, second) = Default::default();
        Self {
            text,
            offset: 0,
            next_position: 0,
            word,
            second,
            has_second: false,
            is_unspaced: false,
        }
    }

    fn peek(&self) -> Option<char> {
        self.text[self.offset..].chars().next()
    }

    /// Moves to the next word, and returns the class of its first letter.
    fn skip_separators(&mut self) -> Option<Class> {
        loop {
            let letter = self.peek()?;
            if letter.is_ascii_alphanumeric() {
                return Some(Class::Spaced);
            }
            let class = class_of(letter);
            if class != Class::Separator && !is_attached(letter) {
                return Some(class);
            }
            self.is_unspaced = false;
            self.next_position += usize::from(letter == BREAK);
            self.offset += letter.len_utf8();
        }
    }

    /// Takes one letter with all that is attached to it.
    fn take_letter(&mut self, class: Class) -> &'a str {
        let rest = &self.text[self.offset..];
        let mut later = rest.char_indices().skip(1);
        let length =
            later.find(|(_, letter)| !continues(*letter, class)).map_or(rest.len(), |(at, _)| at);
        self.offset += length;
        &rest[..length]
    }

    fn read_spaced_word(&mut self) {
        loop {
            let rest = &self.text[self.offset..];
            let length = rest.bytes().take_while(u8::is_ascii_alphanumeric).count();
            let room = LONGEST_WORD_BYTES.saturating_sub(self.word.text.len());
            self.word.text.push_str(&rest[..length.min(room)]);
            self.offset += length;
            let goes_on =
                |letter| continues(letter, Class::Spaced) || class_of(letter) == Class::Spaced;
            if !self.peek().is_some_and(goes_on) {
                return self.word.text.make_ascii_lowercase();
            }
            let letter = self.take_letter(Class::Spaced);
            if self.word.text.len() < LONGEST_WORD_BYTES {
                push_folded(start_of(letter), Class::Spaced, &mut self.word.text);
            }
        }
    }
}

/// Whether a character belongs to the letter before it, which is of this class.
fn continues(letter: char, class: Class) -> bool {
    is_attached(letter) && (letter != ZERO_WIDTH_SPACE || class != Class::Spaced)
}

/// A letter may have any number of marks.
fn start_of(letter: &str) -> &str {
    &letter[..letter.floor_char_boundary(LONGEST_WORD_BYTES)]
}

impl TokenStream for Words<'_> {
    fn advance(&mut self) -> bool {
        if std::mem::take(&mut self.has_second) {
            std::mem::swap(&mut self.word, &mut self.second);
            return true;
        }
        let Some(class) = self.skip_separators() else { return false };
        self.has_second = self.is_unspaced && class == Class::Unspaced;
        self.is_unspaced = class == Class::Unspaced;
        if self.has_second {
            std::mem::swap(&mut self.word, &mut self.second);
        }
        self.word.text.clear();
        self.word.offset_from = self.offset;
        match class {
            Class::Spaced => self.read_spaced_word(),
            _ => push_folded(start_of(self.take_letter(class)), class, &mut self.word.text),
        }
        self.word.offset_to = self.offset;
        self.word.position = self.next_position;
        self.word.position_length = 1;
        self.next_position += 1;
        if self.has_second {
            // The word before, which is the first letter, becomes the pair.
            std::mem::swap(&mut self.word, &mut self.second);
            self.word.text.push_str(&self.second.text);
            self.word.offset_to = self.offset;
            self.word.position_length = 2;
        }
        true
    }

    fn token(&self) -> &Token {
        &self.word
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.word
    }
}
