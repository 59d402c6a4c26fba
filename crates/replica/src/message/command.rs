//! One command: a request and its stamp, in the binary form that clients send too.

use bytes::Bytes;
use sessiondb::{
    Result, Timestamp,
    transport::{self, Request, Stamp},
};

/// A request as it was read from the stream. Its stamp has the time that every node decides it by.
pub(crate) struct Command {
    pub request: Request,
    pub stamp: Stamp,
}

impl Command {
    /// The bytes of the command that makes `request` at the time `now`.
    pub fn encode(request: &Request, stamp: Stamp, now: Timestamp) -> Vec<u8> {
        let mut bytes = Vec::new();
        transport::write_call(Stamp { now: Some(now), ..stamp }, &request.to_binary(), &mut bytes);
        bytes
    }

    /// Takes the first command off `bytes`.
    ///
    /// Returns `None` if they are used up, or do not start with a command. Returns an error if the
    /// command's request is not valid. Every node finds the same error, so it is the command's reply.
    pub(super) fn take_from(bytes: &mut Bytes) -> Option<Result<Self>> {
        let (stamp, request) = transport::take_call(bytes).ok()?;
        Some(Request::from_binary(&request).map(|request| Self { request, stamp }))
    }
}

#[cfg(test)]
mod tests {
    use sessiondb::op;

    use super::*;

    #[test]
    fn a_command_has_the_bytes_that_running_clusters_read() {
        let stamp = Stamp { request_id: Some(7), ..Stamp::default() };
        let now = Timestamp::from_seconds(1.5).unwrap();
        let mut bytes = Bytes::from(Command::encode(&op::Purge::default().into(), stamp, now));
        assert_eq!(bytes, b"\x01\x07\0\x01\0\0\0\0\0\0\xf8\x3f\0\x08\x05purge{}"[..]);

        let command = Command::take_from(&mut bytes).unwrap().unwrap();
        assert_eq!(command.request.name(), "purge");
        assert_eq!(command.stamp, Stamp { now: Some(now), ..stamp });
        assert!(Command::take_from(&mut bytes).is_none());
    }
}
