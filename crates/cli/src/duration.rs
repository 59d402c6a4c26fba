//! Reads a length of time from the command line.

use std::time::Duration;

use anyhow::Result;

/// Reads a length of time such as `90s`, `15m`, `12h` or `30d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    if let Ok(seconds) = text.parse() {
        return Ok(Duration::try_from_secs_f64(seconds)?);
    }
    let span: jiff::Span = text.parse()?;
    Ok(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?.try_into()?)
}
