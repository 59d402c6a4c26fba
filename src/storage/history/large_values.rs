//! Puts large values together again from their pieces.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD},
};
use bytes::Bytes;

use super::{DecodedValue, FileSet};
use crate::{
    Error, Result,
    files::{
        pack::Extent,
        tree::{Reach, Row},
    },
    limits,
    model::{Malformed, codec},
    storage::{
        keys,
        piece::{LargeEntry, LargeValue, PieceId, PieceKind},
    },
};

/// Each list has at least two pieces, so no real value has lists within lists this deep.
const DEEPEST_LIST: usize = 128;

impl FileSet {
    /// The slot that a piece's row in the catalog gives.
    pub fn slot_of_piece(&self, row: &Row) -> Result<Extent> {
        self.tree(Reach::Disk).decode(row, |row| {
            let (slot, _) = codec::decode_prefix(&row.value)?;
            self.check_extent(&slot).map(|()| slot)
        })
    }

    /// The bytes of a piece. `None` if the catalog has no such piece.
    pub fn find_piece(&self, id: &PieceId) -> Result<Option<Bytes>> {
        let Some(row) = self.tree(Reach::Disk).get(keys::piece(id).as_bytes())? else {
            return Ok(None);
        };
        let Extent { pack, first_slot, .. } = self.slot_of_piece(&row)?;
        self.stored_bytes_of(&self.packs[&pack], first_slot).map(Some)
    }

    fn piece(&self, id: &PieceId) -> Result<Bytes> {
        let piece = self.find_piece(id)?.filter(|bytes| !bytes.is_empty());
        piece.ok_or_else(|| self.corrupt_value(Malformed("a piece of a large value is missing")))
    }

    /// The pieces that one refers to.
    pub fn parts_of_piece(&self, id: &PieceId) -> Result<Vec<PieceId>> {
        if id.kind == PieceKind::Bytes {
            return Ok(Vec::new());
        }
        let parts = codec::decode::<Vec<PieceId>>(&self.piece(id)?).ok();
        let parts = parts.filter(|parts| !parts.is_empty());
        parts.ok_or_else(|| self.corrupt_value(Malformed("a list of pieces cannot be decoded")))
    }

    pub fn read_value(&self, value: &LargeValue) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append_value(value, &mut bytes)?;
        Ok(bytes)
    }

    fn append_value(&self, value: &LargeValue, out: &mut Vec<u8>) -> Result<()> {
        let size_bytes = value.size_bytes as usize;
        let end = out.len().saturating_add(size_bytes);
        out.reserve(size_bytes.min(limits::APPEND_BYTES));
        self.append_piece(&value.root, out, end, DEEPEST_LIST)?;
        if out.len() == end { Ok(()) } else { Err(self.wrong_size()) }
    }

    /// Appends what a piece stands for. It gives up once `out` is longer than `end`.
    fn append_piece(
        &self,
        id: &PieceId,
        out: &mut Vec<u8>,
        end: usize,
        depth: usize,
    ) -> Result<()> {
        let depth = depth.checked_sub(1).filter(|_| out.len() <= end);
        let depth = depth.ok_or_else(|| self.wrong_size())?;
        let start = out.len();
        for part in self.parts_of_piece(id)? {
            self.append_piece(&part, out, end, depth)?;
        }
        let alphabet = match id.kind {
            PieceKind::Bytes => return self.piece(id).map(|bytes| out.extend_from_slice(&bytes)),
            PieceKind::List => return Ok(()),
            PieceKind::Base64 => BASE64_STANDARD_NO_PAD,
            PieceKind::Base64Url => BASE64_URL_SAFE_NO_PAD,
        };
        let encoded = alphabet.encode(&out[start..]);
        out.truncate(start);
        out.extend_from_slice(encoded.as_bytes());
        if out.len() <= end { Ok(()) } else { Err(self.wrong_size()) }
    }

    /// The bytes of the entry that a pack holds as `stored`, which must be `size_bytes` long.
    pub(super) fn join_entry(&self, stored: &LargeEntry<'_>, size_bytes: u32) -> Result<Bytes> {
        let value_sizes = stored.values.iter().map(|(_, value)| value.size_bytes);
        if value_sizes.fold(stored.rest.len() as u64, u64::saturating_add) != u64::from(size_bytes)
        {
            return Err(self.wrong_size());
        }
        let mut bytes = Vec::with_capacity((size_bytes as usize).min(limits::APPEND_BYTES));
        let mut copied_bytes = 0;
        for &(offset, ref value) in &stored.values {
            let before = stored.rest.get(copied_bytes..offset as usize);
            bytes.extend_from_slice(before.ok_or_else(|| self.wrong_size())?);
            copied_bytes = offset as usize;
            self.append_value(value, &mut bytes)?;
        }
        bytes.extend_from_slice(&stored.rest[copied_bytes..]);
        Ok(bytes.into())
    }

    /// A large value, from the cache or else by `decode`.
    pub fn decoded_value(
        &self,
        value: &LargeValue,
        reach: Reach,
        decode: impl FnOnce(&[u8]) -> Result<DecodedValue>,
    ) -> Result<DecodedValue> {
        self.cached_values.get_or_read(value.root, || {
            reach.check_covers(Reach::Disk)?;
            decode(&self.read_value(value)?)
        })
    }

    fn wrong_size(&self) -> Error {
        self.corrupt_value(Malformed("the pieces of a large value do not add up to it"))
    }

    /// The error for pieces that pass their checksums and make no sense. No one file is to blame.
    pub fn corrupt_value(&self, why: Malformed) -> Error {
        why.at(&self.snapshot_path, 0)
    }
}
