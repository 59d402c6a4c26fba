//! Pieces: the parts of large values, which are named by their content and so stored once.

use super::stored::OwnerRef;
use crate::model::{
    Malformed,
    codec::{self, Decode, Encode},
};

/// What the bytes of a piece stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) enum PieceKind {
    /// Themselves.
    Bytes,
    /// They are the ids of other pieces, and stand for what those stand for, one after another.
    List,
    /// As `List`, but in base64 with no padding.
    Base64,
    /// As `Base64`, in the alphabet for URLs.
    Base64Url,
}

/// The name of a piece.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct PieceId {
    /// It comes first, so that one owner's pieces are neighbours in the catalog.
    owner: [u8; 8],
    pub kind: PieceKind,
    hash: [u8; 23],
}

impl PieceId {
    /// Whether a list of pieces ends after this one. That follows from its content alone, so a change
    /// in one list leaves the others as they were.
    pub fn ends_list(&self) -> bool {
        self.hash[0].is_multiple_of(16)
    }
}

/// Names one owner's pieces. The same bytes get another name from any other owner, so that nobody
/// can learn what another has stored, and erasing one user leaves nothing of theirs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PieceNamer([u8; 32]);

impl PieceNamer {
    pub fn of(OwnerRef { app, user }: OwnerRef<'_>) -> Self {
        Self(blake3::hash(&codec::to_vec(&(app, user))).into())
    }

    pub fn name(&self, kind: PieceKind, bytes: &[u8]) -> PieceId {
        let hash = blake3::keyed_hash(&self.0, bytes);
        PieceId { owner: prefix(&self.0), kind, hash: prefix(hash.as_bytes()) }
    }
}

fn prefix<const SIZE: usize>(bytes: &[u8; 32]) -> [u8; SIZE] {
    std::array::from_fn(|index| bytes[index])
}

/// A value that is stored as pieces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct LargeValue {
    /// The piece that stands for all of it.
    pub root: PieceId,
    pub size_bytes: u64,
}

/// What a pack holds of an entry that has large values.
pub(crate) struct LargeEntry<'a> {
    /// Each value, after the offset in `rest` at which it belongs.
    pub values: Vec<(u32, LargeValue)>,
    /// The entry's other bytes.
    pub rest: &'a [u8],
}

impl<'a> LargeEntry<'a> {
    pub fn encode(&self) -> Vec<u8> {
        [&codec::to_vec(&self.values), self.rest].concat()
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (values, rest) = codec::decode_prefix(bytes)?;
        Ok(Self { values, rest })
    }
}
