//! Instants that come back exactly as a client gave them.

use std::{
    cmp::Ordering,
    ops::{Add, Range},
    time::{Duration, SystemTime},
};

use crate::{
    Error, Result,
    model::codec::{Decode, Encode},
};

const SIGN_BIT: u64 = 1 << 63;
const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// The years 0 to 9999, in seconds. Go's zero time is in the year 1.
const CALENDAR_SECONDS: Range<f64> = -62_167_219_200.0..253_402_300_801.0;

/// An instant, counted from the Unix epoch.
///
/// Python counts in float seconds and Go in nanoseconds, and neither type holds all values of the
/// other. So this is the nearest float and a correction in nanoseconds: both return exactly.
#[derive(Debug, Clone, Copy, Default, Encode, Decode)]
pub struct Timestamp {
    seconds: f64,
    correction_nanos: i32,
}

impl Timestamp {
    pub(crate) const MIN: Self = Self { seconds: f64::MIN, correction_nanos: 0 };
    /// It is later than any timestamp that can be stored.
    pub(crate) const MAX: Self = Self { seconds: f64::INFINITY, correction_nanos: 0 };

    /// The present, by the system's clock.
    pub fn now() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { seconds: since_epoch.as_secs_f64(), correction_nanos: 0 }
    }

    /// The instant at this many seconds, which must be finite.
    pub fn from_seconds(seconds: f64) -> Result<Self> {
        if !seconds.is_finite() {
            return Err(Error::invalid(format!("a timestamp must be finite, not {seconds}")));
        }
        // Adding zero turns -0.0 into 0.0, which `total_cmp` would tell apart.
        Ok(Self { seconds: seconds + 0.0, correction_nanos: 0 })
    }

    /// For an instant that was decoded from a message, which may hold any bits.
    #[cfg(feature = "transport")]
    pub(crate) fn check_finite(self) -> Result<Self> {
        Self::from_seconds(self.seconds).map(|_| self)
    }

    /// The instant at this many nanoseconds. Exact within 100 million years of the epoch.
    pub fn from_nanos(nanos: i128) -> Self {
        let (whole, fraction) = (nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND);
        let nearest = Self { seconds: whole as f64 + fraction as f64 / 1e9, correction_nanos: 0 };
        Self {
            correction_nanos: nanos.saturating_sub(nearest.nanos()).try_into().unwrap_or(0),
            ..nearest
        }
    }

    /// Seconds since the epoch.
    pub fn seconds(self) -> f64 {
        self.seconds
    }

    pub(crate) fn millis(self) -> i64 {
        (self.seconds * 1e3) as i64
    }

    /// Bytes that sort as the instants do.
    pub(crate) fn to_sorting_bytes(self) -> [u8; 12] {
        let bits = self.seconds.to_bits();
        let seconds = if self.seconds.is_sign_negative() { !bits } else { bits | SIGN_BIT };
        let correction = self.correction_nanos.wrapping_sub(i32::MIN) as u32;
        let mut bytes = [0; 12];
        bytes[..8].copy_from_slice(&seconds.to_be_bytes());
        bytes[8..].copy_from_slice(&correction.to_be_bytes());
        bytes
    }

    /// The reverse of [`Timestamp::to_sorting_bytes`].
    pub(crate) fn from_sorting_bytes(bytes: [u8; 12]) -> Self {
        let seconds = u64::from_be_bytes(bytes.as_chunks().0[0]);
        let bits = if seconds & SIGN_BIT == 0 { !seconds } else { seconds ^ SIGN_BIT };
        let correction_nanos = i32::from_be_bytes(bytes.as_chunks().0[2]).wrapping_add(i32::MIN);
        Self { seconds: f64::from_bits(bits), correction_nanos }
    }

    /// Whether the year is one that dates can have. A count of milliseconds taken for seconds is not.
    pub(crate) fn is_in_calendar(self) -> bool {
        CALENDAR_SECONDS.contains(&self.seconds)
    }

    /// This many seconds later, or earlier if they are negative.
    pub(crate) fn shifted(self, seconds: f64) -> Self {
        Self { seconds: self.seconds + seconds, ..self }
    }

    /// The instant that sorts directly after this one.
    pub(crate) fn next(self) -> Self {
        Self { correction_nanos: self.correction_nanos.saturating_add(1), ..self }
    }

    /// Whether the float seconds alone would lose something.
    pub(crate) fn needs_nanos(self) -> bool {
        self.correction_nanos != 0
    }

    /// Nanoseconds since the epoch.
    pub fn nanos(self) -> i128 {
        let fraction = (self.seconds.fract() * 1e9).round() as i128;
        (self.seconds as i128)
            .saturating_mul(NANOS_PER_SECOND)
            .saturating_add(fraction + i128::from(self.correction_nanos))
    }
}

/// Adds to the float seconds, so the sum is as precise as a float is.
impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self { seconds: self.seconds + duration.as_secs_f64(), ..self }
    }
}

impl Ord for Timestamp {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_seconds = self.seconds.total_cmp(&other.seconds);
        by_seconds.then(self.correction_nanos.cmp(&other.correction_nanos))
    }
}

impl PartialOrd for Timestamp {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Timestamp {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Timestamp {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nanoseconds_return_exactly_and_keep_their_order() {
        let go_zero_time = -62_135_596_800 * NANOS_PER_SECOND;
        for base in [go_zero_time, -NANOS_PER_SECOND, 0, 1_798_908_412_999_999_000] {
            for nanos in base - 2000..base + 2000 {
                assert_eq!(Timestamp::from_nanos(nanos).nanos(), nanos);
                assert!(Timestamp::from_nanos(nanos) < Timestamp::from_nanos(nanos + 1));
            }
        }
    }

    #[test]
    fn floats_return_exactly() {
        for seconds in [0.1 + 0.2, 1e-300, 1_798_908_412.733_037_7, -5.5, 1e300] {
            assert_eq!(Timestamp::from_seconds(seconds).unwrap().seconds(), seconds);
        }
        assert!(Timestamp::from_seconds(f64::NAN).is_err());
    }
}
