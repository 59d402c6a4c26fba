//! Ids that are too long for the store, and the time in a checkpoint's id.

use std::borrow::Cow;

use sessiondb::{Timestamp, limits};
use sha2::{Digest, Sha256};

const READABLE_CHARACTERS: usize = 64;
/// A version 6 UUID starts with a count of ticks of 100 ns since the year 1582.
const TICKS_PER_SECOND: f64 = 1e7;
const TICKS_BEFORE_1970: i64 = 122_192_928_000_000_000;

/// The id itself if the store takes it, and otherwise its start and a hash of it.
pub fn fit_id(id: &str) -> Cow<'_, str> {
    if id.len() <= limits::ID_BYTES {
        return id.into();
    }
    let start: String = id.chars().take(READABLE_CHARACTERS).collect();
    let digest: String = Sha256::digest(id).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{start}#sha256:{digest}").into()
}

/// The time in an id that LangGraph made. Of two such ids, the greater never has the earlier time.
pub fn time_of(checkpoint_id: &str) -> Option<Timestamp> {
    let (high, rest) = checkpoint_id.split_at_checked(8)?;
    let (middle, rest) = rest.strip_prefix('-')?.split_at_checked(4)?;
    let low = rest.strip_prefix("-6")?.get(..3)?;
    let mut ticks = 0;
    for digit in [high, middle, low].into_iter().flat_map(str::chars) {
        ticks = ticks * 16 + i64::from(digit.to_digit(16).filter(|_| !digit.is_ascii_uppercase())?);
    }
    Timestamp::from_seconds((ticks - TICKS_BEFORE_1970) as f64 / TICKS_PER_SECOND).ok()
}
