//! Which characters make words, and their forms without case and accents.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// The part that a character plays in text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    /// A letter or a digit of a script that puts spaces between words.
    Spaced,
    /// A letter of a script that does not, or whose words take endings as Korean's do.
    Unspaced,
    /// An emoji, which is a word by itself.
    Picture,
    Separator,
}

pub(crate) fn class_of(letter: char) -> Class {
    match letter {
        _ if letter.is_ascii_alphanumeric() => Class::Spaced,
        '\u{2600}'..='\u{27bf}' | '\u{2b50}' | '\u{1f1e6}'..='\u{1faff}' => Class::Picture,
        _ if !letter.is_alphanumeric() => Class::Separator,
        // Thai and Lao, Myanmar, and Khmer.
        '\u{0e00}'..='\u{0eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        // Korean.
        | '\u{1100}'..='\u{11ff}' | '\u{ac00}'..='\u{d7ff}'
        // Chinese and Japanese.
        | '\u{3005}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ffdc}' | '\u{20000}'..='\u{3ffff}'
        => Class::Unspaced,
        _ => Class::Spaced,
    }
}

/// Whether a character belongs to the letter before it.
pub(crate) fn is_attached(letter: char) -> bool {
    // The vowels and final consonants of a Korean syllable that is spelled out, and narrow Japanese voicing marks.
    let is_part_of_syllable = matches!(letter, '\u{1160}'..='\u{11ff}' | '\u{ff9e}' | '\u{ff9f}');
    !letter.is_ascii() && (is_part_of_syllable || is_ignored(letter) || is_combining_mark(letter))
}

/// Accents, and what does not show. The marks of Thai and of the Indian scripts are vowels, and so count.
fn is_ignored(letter: char) -> bool {
    matches!(
        letter,
        '\u{0300}'..='\u{036f}' | '\u{1ab0}'..='\u{1aff}' | '\u{1dc0}'..='\u{1dff}' | '\u{20d0}'..='\u{20ff}'
        // The optional vowels of Hebrew and Arabic.
        | '\u{0591}'..='\u{05bd}' | '\u{05bf}' | '\u{05c1}' | '\u{05c2}' | '\u{05c7}'
        | '\u{0640}' | '\u{064b}'..='\u{065f}' | '\u{0670}'
        // Soft hyphens, joiners, variation selectors and skin tones.
        | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{fe00}'..='\u{fe0f}'
        | '\u{1f3fb}'..='\u{1f3ff}'
    )
}

/// Appends the form by which a letter, with what is attached to it, is indexed and searched for.
pub(crate) fn push_folded(letter: &str, class: Class, out: &mut String) {
    if class != Class::Spaced {
        return out.extend(letter.chars().filter(|part| !is_ignored(*part)).nfkc());
    }
    let parts = letter.nfkd().filter(|part| !is_ignored(*part));
    for part in parts.flat_map(char::to_lowercase) {
        // Unicode does not take these apart, but people type them without their strokes all the same.
        match part {
            'ß' => out.push_str("ss"),
            'æ' => out.push_str("ae"),
            'œ' => out.push_str("oe"),
            'ø' => out.push('o'),
            'ł' => out.push('l'),
            'đ' | 'ð' => out.push('d'),
            'ħ' => out.push('h'),
            'ı' => out.push('i'),
            'ς' => out.push('σ'),
            other => out.push(other),
        }
    }
}
