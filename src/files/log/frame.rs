//! Frames: one atomic record each, behind a fixed header.

pub(super) const HEADER_BYTES: usize = 33;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FrameKind {
    Record = 1,
    /// Has no body. It confirms that the last group was synced, when no other group follows to do so.
    SyncMarker = 2,
    /// As `SyncMarker`, and nothing more will be written to this segment.
    Closed = 3,
    /// Says that the next segment exists, so that its loss is noticed.
    Continued = 4,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FrameHeader {
    pub kind: FrameKind,
    pub sequence: u64,
    /// The segment was durable up to this offset when the frame was written.
    pub synced_offset: u32,
    pub body_bytes: u32,
    pub body_crc: u32,
}

impl FrameHeader {
    pub fn new(kind: FrameKind, sequence: u64, synced_offset: u32, body: &[u8]) -> Self {
        let (body_bytes, body_crc) = (body.len() as u32, crc32fast::hash(body));
        Self { kind, sequence, synced_offset, body_bytes, body_crc }
    }

    /// The segment's salt comes first. It is random and never zero, so that neither zeros, nor
    /// frames of a recycled file, nor a user's payload can pass as a frame.
    pub fn encode(&self, salt: u64) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..8].copy_from_slice(&salt.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.sequence.to_le_bytes());
        bytes[16..20].copy_from_slice(&self.synced_offset.to_le_bytes());
        bytes[20..24].copy_from_slice(&self.body_bytes.to_le_bytes());
        bytes[24..28].copy_from_slice(&self.body_crc.to_le_bytes());
        bytes[28] = self.kind as u8;
        let crc = crc32fast::hash(&bytes[..29]);
        bytes[29..].copy_from_slice(&crc.to_le_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8], salt: u64) -> Option<Self> {
        use FrameKind::{Closed, Continued, Record, SyncMarker};
        let bytes: &[u8; HEADER_BYTES] = bytes.first_chunk()?;
        let u32_at = |at: usize| Some(u32::from_le_bytes(*bytes[at..].first_chunk()?));
        if !bytes.starts_with(&salt.to_le_bytes()) || u32_at(29)? != crc32fast::hash(&bytes[..29]) {
            return None;
        }
        Some(Self {
            kind: [Record, SyncMarker, Closed, Continued]
                .into_iter()
                .find(|k| *k as u8 == bytes[28])?,
            sequence: u64::from_le_bytes(*bytes[8..].first_chunk()?),
            synced_offset: u32_at(16)?,
            body_bytes: u32_at(20)?,
            body_crc: u32_at(24)?,
        })
    }

    /// Whether `frames` is whole frames that pass their checksums.
    pub fn are_intact(mut frames: &[u8], salt: u64) -> bool {
        while let Some(header) = Self::decode(frames, salt)
            && let Some((body, rest)) =
                frames[HEADER_BYTES..].split_at_checked(header.body_bytes as usize)
            && crc32fast::hash(body) == header.body_crc
        {
            frames = rest;
        }
        frames.is_empty()
    }

    /// Whether `bytes`, which do not decode, look like what is left of the expected header.
    pub fn is_damaged_header(bytes: &[u8], salt: u64, sequence: u64) -> bool {
        bytes.starts_with(&salt.to_le_bytes()) || bytes.get(8..16) == Some(&sequence.to_le_bytes())
    }
}
