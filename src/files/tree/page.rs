//! One page of a tree, in memory.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;

use crate::{
    model::{Malformed, codec},
    primitives::Weigh,
};

/// Keys and their values, in the order of the keys.
pub(super) struct Page {
    plain: Bytes,
    rows: Vec<RowPlace>,
    /// How many bytes all keys start with.
    prefix_bytes: usize,
    /// The next eight bytes of each key. A search in these misses the processor's cache less often.
    hints: Vec<u64>,
}

/// Where a row's parts lie in its page.
struct RowPlace {
    key: Range<u32>,
    value: Range<u32>,
}

impl Weigh for Arc<Page> {
    fn weight_bytes(&self) -> usize {
        160 + self.plain.len() + self.rows.capacity() * size_of::<(RowPlace, u64)>()
    }
}

impl Page {
    /// Appends a row to the bytes of a page.
    pub fn encode_row(key: &[u8], value: &[u8], out: &mut Vec<u8>) {
        codec::encode(&(key, value), out);
    }

    pub fn decode(plain: Bytes) -> Result<Self, Malformed> {
        let place_of = |part: &[u8]| {
            let start = (part.as_ptr().addr() - plain.as_ptr().addr()) as u32;
            start..start + part.len() as u32
        };
        let (mut rows, mut rest) = (Vec::with_capacity(plain.len() / 64), &plain[..]);
        while !rest.is_empty() {
            let (key, value): (&[u8], &[u8]);
            ((key, value), rest) = codec::decode_prefix(rest)?;
            rows.push(RowPlace { key: place_of(key), value: place_of(value) });
        }
        let key_of = |row: &RowPlace| &plain[row.key.start as usize..row.key.end as usize];
        let (first, last) = rows.first().zip(rows.last()).ok_or(Malformed("a page has no rows"))?;
        let prefix_bytes =
            key_of(first).iter().zip(key_of(last)).take_while(|(a, b)| a == b).count();
        let hints = rows.iter().map(|row| hint(key_of(row), prefix_bytes)).collect();
        Ok(Self { plain, rows, prefix_bytes, hints })
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    pub fn key(&self, index: usize) -> &[u8] {
        self.part(&self.rows[index].key)
    }

    pub fn value(&self, index: usize) -> &[u8] {
        self.part(&self.rows[index].value)
    }

    /// A key or a value of this page, which keeps the page's memory alive.
    pub fn shared(&self, part: &[u8]) -> Bytes {
        self.plain.slice_ref(part)
    }

    fn part(&self, place: &Range<u32>) -> &[u8] {
        &self.plain[place.start as usize..place.end as usize]
    }

    /// How many rows have a key before `key`.
    pub fn count_before(&self, key: &[u8]) -> usize {
        self.count_while(key, |own| own < key)
    }

    /// The last row whose key is `key` or an earlier one, or else the first row.
    pub fn nearest(&self, key: &[u8]) -> usize {
        self.count_while(key, |own| own <= key).saturating_sub(1)
    }

    /// `is_counted` must hold for the keys before `key`, and not for those after it.
    fn count_while(&self, key: &[u8], is_counted: impl Fn(&[u8]) -> bool) -> usize {
        let first = self.key(0);
        if !key.starts_with(&first[..self.prefix_bytes]) {
            return if key < first { 0 } else { self.rows.len() };
        }
        let wanted = hint(key, self.prefix_bytes);
        let start = self.hints.partition_point(|hint| *hint < wanted);
        let tied_count = self.hints[start..].partition_point(|hint| *hint == wanted);
        start
            + self.rows[start..][..tied_count]
                .partition_point(|row| is_counted(self.part(&row.key)))
    }
}

/// A number that sorts as the key's bytes after the prefix do, as far as eight of them tell.
fn hint(key: &[u8], prefix_bytes: usize) -> u64 {
    let rest = key.get(prefix_bytes..).unwrap_or_default();
    let padded = || std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
    u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded))
}
