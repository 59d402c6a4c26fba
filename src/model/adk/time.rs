//! Reads the times in ADK's JSON.
//!
//! ADK for Python counts seconds. ADK for Java and for TypeScript use the same field names and count
//! milliseconds. The size of a number tells them apart: as seconds, any count of milliseconds since
//! 1978 lies after the year 9999.

use serde_json::value::RawValue;

use super::case::{self, Case};
use crate::{Error, Result, Timestamp, model::json};

/// What to do with a number that is too large to be seconds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LargeTimes {
    /// For a write. A timestamp returns exactly as it was given, so it is not converted.
    Refuse,
    /// For a file, whose writer cannot be asked to correct it.
    Convert,
    /// For what a store wrote. It may hold such times, from release 0.1.0 or from a typed API.
    Keep,
}

struct Unit {
    name: &'static str,
    per_second: f64,
}

const SMALLER_UNITS: [Unit; 3] = [
    Unit { name: "milliseconds", per_second: 1e3 },
    Unit { name: "microseconds", per_second: 1e6 },
    Unit { name: "nanoseconds", per_second: 1e9 },
];

impl LargeTimes {
    /// The time that the field `key` means by `given`.
    pub fn apply(self, key: &str, given: Timestamp) -> Result<Timestamp> {
        if given.is_in_calendar() || self == Self::Keep {
            return Ok(given);
        }
        let number = given.seconds();
        for Unit { name, per_second } in SMALLER_UNITS {
            let converted = Timestamp::from_seconds(number / per_second)?;
            if converted.is_in_calendar() && self == Self::Convert {
                return Ok(converted);
            }
            if converted.is_in_calendar() {
                return Err(Error::invalid(format!(
                    "{key:?} must be in seconds, and {number} looks like {name}: divide it by {per_second}"
                )));
            }
        }
        Err(Error::invalid(format!("{key:?} is {number:e}, which is not in the years 0 to 9999")))
    }
}

/// The time that a saved number means, whether it counts seconds or milli-, micro- or nanoseconds.
pub fn saved_time(field: &str, number: f64) -> Result<Timestamp> {
    LargeTimes::Convert.apply(field, Timestamp::from_seconds(number)?)
}

/// A field's number taken as seconds, or `None` for null.
pub(super) fn parse(key: &str, value: &RawValue) -> Result<Option<Timestamp>> {
    let seconds = json::deserialize::<Option<f64>>(value.get());
    seconds.map_err(|_| not_a_number(key, value))?.map(Timestamp::from_seconds).transpose()
}

fn not_a_number(key: &str, value: &RawValue) -> Error {
    let text = json::deserialize::<String>(value.get()).unwrap_or_default();
    let found = match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', ..] => {
            format!(", not a date such as {text:.40}, which is how ADK Go and adk-rust write it")
        }
        [b'0'..=b'9', ..] => format!(", not the text \"{text:.40}\""),
        _ => String::new(),
    };
    Error::invalid(format!("{key:?} must be a number of seconds since 1970{found}"))
}

/// Appends the member `actions.compaction` with its range in seconds. ADK compares that range with
/// the events' timestamps, so they must have one unit.
pub(super) fn write_compaction(compaction: json::Members<'_>, out: &mut Vec<u8>) -> Result<()> {
    out.extend_from_slice(br#""compaction":{"#);
    for (key, value) in compaction {
        let is_time = matches!(
            &*key,
            "start_timestamp" | "startTimestamp" | "end_timestamp" | "endTimestamp"
        );
        let large =
            value.get().parse().ok().and_then(|number| Timestamp::from_seconds(number).ok());
        let converted = match large.filter(|time| is_time && !time.is_in_calendar()) {
            Some(time) => {
                let seconds = LargeTimes::Convert.apply(&key, time)?.seconds();
                Some(serde_json::value::to_raw_value(&seconds).map_err(json::invalid)?)
            }
            None => None,
        };
        case::separate(out);
        case::write_member(&key, converted.as_deref().unwrap_or(value), Some(Case::Snake), out)?;
    }
    out.push(b'}');
    Ok(())
}
