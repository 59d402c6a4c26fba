//! The headers that sessiondb puts on each part of a message.

use std::time::Duration;

use async_nats::{HeaderMap, header::NATS_MESSAGE_ID};
use sessiondb::{Error, Result};

use crate::ids::{MessageId, Sequence};

/// Raise this whenever a node of an earlier release could decide a command differently.
const VERSION: &str = "2";
/// Earlier versions are read too.
const KNOWN_VERSIONS: [&str; 2] = ["1", VERSION];
const VERSION_HEADER: &str = "Sessiondb-Version";
const SENT_HEADER: &str = "Sessiondb-Sent";

/// No node applies a message that NATS stored this long after, or before, it was sent.
///
/// JetStream drops duplicates for twice this time. So a second copy of a message is either dropped
/// by JetStream, or is too late to be applied.
pub(crate) const MAX_DELAY: Duration = Duration::from_mins(1);

/// What only the last part of a message carries. It tells a reader that the message is complete.
#[derive(Clone, Copy)]
pub(crate) struct MessageLabel {
    pub id: MessageId,
    /// When the last part was first sent, by the clock of the node that sent it.
    pub sent_seconds: f64,
}

/// The headers of a part. `label` is given for the last part only.
pub(crate) fn part_headers(label: Option<MessageLabel>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(VERSION_HEADER, VERSION);
    if let Some(label) = label {
        headers.insert(NATS_MESSAGE_ID, label.id.to_hex());
        headers.insert(SENT_HEADER, label.sent_seconds.to_string());
    }
    headers
}

/// The label of the part at `sequence`, if it is the last of its message. Fails if the part has a
/// version that this release does not know.
pub(crate) fn read_label(
    headers: Option<&HeaderMap>,
    sequence: Sequence,
) -> Result<Option<MessageLabel>> {
    let version = headers.and_then(|headers| headers.get(VERSION_HEADER));
    let version = version.map_or("none", |value| value.as_str());
    if !KNOWN_VERSIONS.contains(&version) {
        return Err(Error::Unavailable(format!(
            "message {sequence} of the stream has command version {version:?}, which this release of sessiondb does not know"
        )));
    }
    Ok(headers.and_then(|headers| {
        let id = MessageId::from_hex(headers.get(NATS_MESSAGE_ID)?.as_str())?;
        let sent_seconds = headers.get(SENT_HEADER)?.as_str().parse().ok()?;
        Some(MessageLabel { id, sent_seconds })
    }))
}
