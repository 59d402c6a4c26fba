//! Cuts large values into pieces, and stores those that their owner does not have yet.

use std::ops::Range;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD},
};
use hashbrown::HashSet;

use super::{Work, pack_output::PackOutput};
use crate::{
    Result,
    files::{
        pack::{Content, PackRef},
        tree::RowChange,
    },
    model::codec,
    primitives::split_by_content,
    storage::{
        keys,
        piece::{LargeValue, PieceId, PieceKind, PieceNamer},
    },
};

/// A list of pieces ends where their ids say, or else at this length.
const LONGEST_LIST: usize = 64;

pub(super) struct PieceWriter<'a> {
    work: &'a Work<'a>,
    /// Pieces have packs of their own, so that they do not break up the extents of histories.
    output: PackOutput<'a>,
    /// Those that it has written, or has found in the files.
    stored: HashSet<PieceId>,
    new_rows: Vec<RowChange>,
}

impl<'a> PieceWriter<'a> {
    pub fn new(work: &'a Work<'a>) -> Self {
        Self { work, output: PackOutput::new(work), stored: HashSet::new(), new_rows: Vec::new() }
    }

    /// Stores a value that is not empty. Long runs of base64 are stored as the bytes that they encode.
    pub fn store(&mut self, owner: PieceNamer, value: &[u8]) -> Result<LargeValue> {
        let (mut ids, mut stored_bytes, mut searched_bytes) = (Vec::new(), 0, 0);
        while let Some(run) =
            next_base64_run(value, searched_bytes, self.work.sizes.large_value_bytes)
        {
            searched_bytes = run.end;
            if let Some((kind, decoded)) = decode_base64(&value[run.clone()]) {
                ids.extend(self.cut(owner, &value[stored_bytes..run.start])?);
                let parts = self.cut(owner, &decoded)?;
                let whole = vec![self.join(owner, parts)?];
                ids.push(self.put(owner, kind, &codec::to_vec(&whole))?);
                stored_bytes = run.end;
            }
        }
        ids.extend(self.cut(owner, &value[stored_bytes..])?);
        Ok(LargeValue { root: self.join(owner, ids)?, size_bytes: value.len() as u64 })
    }

    fn cut(&mut self, owner: PieceNamer, bytes: &[u8]) -> Result<Vec<PieceId>> {
        let pieces = split_by_content(bytes, self.work.sizes.large_value_bytes / 2);
        pieces.map(|piece| self.put(owner, PieceKind::Bytes, piece)).collect()
    }

    /// The piece that stands for all of `ids`. It is a tree of short lists, so that a value which has
    /// changed in one place needs a few new lists, however long it is.
    fn join(&mut self, owner: PieceNamer, mut ids: Vec<PieceId>) -> Result<PieceId> {
        while ids.len() > 1 {
            let mut length = 0;
            let lists = ids.chunk_by(|last, _| {
                length += 1;
                let goes_on = length == 1 || (length < LONGEST_LIST && !last.ends_list());
                length *= usize::from(goes_on);
                goes_on
            });
            let joined = lists.map(|list| match list {
                [only] => Ok(*only),
                list => self.put(owner, PieceKind::List, &codec::to_vec(&list)),
            });
            ids = joined.collect::<Result<_>>()?;
        }
        Ok(ids[0])
    }

    fn put(&mut self, owner: PieceNamer, kind: PieceKind, bytes: &[u8]) -> Result<PieceId> {
        let id = owner.name(kind, bytes);
        // A piece that is in the files is read back, so that no new value comes to rest on damage.
        let is_in_files = || {
            self.work
                .files
                .find_piece(&id)
                .is_ok_and(|found| found.is_some_and(|found| found == bytes))
        };
        if self.stored.insert(id) && !is_in_files() {
            let slot = self.output.push(Content::Piece, bytes)?;
            let value = Some(codec::to_vec(&slot).into());
            self.new_rows.push(RowChange { key: keys::piece(&id).into(), value });
        } else {
            self.work.pace.before_copying(bytes.len())?;
        }
        Ok(id)
    }

    /// Syncs the new packs, and returns them with the catalog's rows for their pieces.
    pub fn finish(self) -> Result<(Vec<PackRef>, Vec<RowChange>)> {
        Ok((self.output.finish()?, self.new_rows))
    }
}

/// The first run of at least `least_bytes` of base64's characters from `start` on, in whole groups of
/// four. It looks at few bytes of other text, since it goes backwards from where a run would have to end.
fn next_base64_run(bytes: &[u8], mut start: usize, least_bytes: usize) -> Option<Range<usize>> {
    let is_other = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte);
    let least_bytes = least_bytes.max(4);
    while let Some(other) = bytes.get(start..start + least_bytes)?.iter().rposition(is_other) {
        start += other + 1;
    }
    let length = bytes[start..].iter().position(is_other).unwrap_or(bytes.len() - start);
    Some(start..start + length / 4 * 4)
}

/// `None` if it mixes the two alphabets.
fn decode_base64(text: &[u8]) -> Option<(PieceKind, Vec<u8>)> {
    let standard = BASE64_STANDARD_NO_PAD.decode(text).map(|bytes| (PieceKind::Base64, bytes));
    let for_urls =
        |_| BASE64_URL_SAFE_NO_PAD.decode(text).map(|bytes| (PieceKind::Base64Url, bytes));
    standard.or_else(for_urls).ok()
}
