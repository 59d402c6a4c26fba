//! Reads a length of time or a moment from the command line.

use std::time::Duration;

use anyhow::{Context, Result};
use sessiondb::Timestamp;

/// Reads a length of time such as `90s`, `15m`, `12h` or `30d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    if let Ok(seconds) = text.parse() {
        return Ok(Duration::try_from_secs_f64(seconds)?);
    }
    let span: jiff::Span = text.parse()?;
    Ok(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?.try_into()?)
}

/// Reads a date and time, which is in UTC unless it has an offset.
pub fn parse_date(date: &str) -> Result<jiff::Timestamp> {
    // The hyphens of the date itself are not the sign of an offset.
    let time_of_day = date.get("YYYY-MM-DD".len()..).unwrap_or_default();
    let has_offset = date.ends_with('Z') || time_of_day.contains(['+', '-']);
    Ok(if has_offset {
        date.parse()?
    } else {
        jiff::tz::Offset::UTC.to_timestamp(date.parse()?)?
    })
}

/// Reads a date and time, or a length of time before the present, such as `2h ago`.
pub fn parse_start(text: &str) -> Result<Timestamp> {
    let instant = match text.strip_suffix(" ago") {
        Some(length) => jiff::Timestamp::now().checked_sub(parse_duration(length)?)?,
        None => {
            parse_date(text).context("a time is written as 2027-01-09T14:30:00Z or as '2h ago'")?
        }
    };
    Ok(Timestamp::from_nanos(instant.as_nanosecond()))
}

/// As [`parse_start`], for the end of a span of time.
///
/// Tables show whole seconds. So a time with no fraction stands for the end of its second, and so comes after the
/// events that are shown with it.
pub fn parse_moment(text: &str) -> Result<Timestamp> {
    let rest_of_second_nanos =
        if text.contains('.') || text.ends_with("ago") { 0 } else { 999_999_000 };
    Ok(Timestamp::from_nanos(parse_start(text)?.nanos() + rest_of_second_nanos))
}
