//! Turns values into text for people: tables, numbers, sizes and times.

use sessiondb::{Retention, Timestamp, Ttl};

/// Escapes whatever could move the cursor, recolour the terminal or reorder the line.
pub fn printable(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || sets_direction {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// As [`printable`], but keeps the line breaks.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Columns under a header. A header whose names are all empty is left out.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    if header != [""; N] {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// A label and a value on each line.
pub fn labelled<'a>(lines: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table([""; 2], lines.into_iter().map(|(label, value)| [label.into(), value]))
}

/// Such as `1,500`.
pub fn number(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Such as `1 event` or `1,500 events`.
pub fn count(amount: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(amount), if amount == 1 { "" } else { "s" })
}

/// Such as `1.50 MiB`.
pub fn bytes(size_bytes: u64) -> String {
    indicatif::HumanBytes(size_bytes).to_string()
}

/// The date and time in UTC, or the number of seconds if that is outside the calendar.
pub fn time(timestamp: Timestamp) -> String {
    match jiff::Timestamp::from_second(timestamp.seconds().floor() as i64) {
        Ok(date) => date.to_string(),
        Err(_) => timestamp.seconds().to_string(),
    }
}

/// Says how long an app keeps its sessions.
pub fn retention(Retention { ttl, from_update, user_keys }: Retention) -> String {
    let since = if from_update { "from their last update" } else { "without a write" };
    let when = match ttl {
        Ttl::Never => return "sessions never expire".into(),
        Ttl::Default => "the store's default time".into(),
        Ttl::Idle(idle) => format!("{} s", idle.as_secs_f64()),
    };
    format!(
        "sessions{} expire after {when} {since}",
        if user_keys { " and idle users' keys" } else { "" }
    )
}
