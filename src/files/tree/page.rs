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
}

/// Where a row's parts lie in its page.
struct RowPlace {
    key: Range<u32>,
    value: Range<u32>,
}

impl Weigh for Arc<Page> {
    fn weight_bytes(&self) -> usize {
        160 + self.plain.len() + self.rows.capacity() * size_of::<RowPlace>()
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
        let (mut rows, mut rest) = (Vec::with_capacity(32), &plain[..]);
        while !rest.is_empty() {
            let (key, value): (&[u8], &[u8]);
            ((key, value), rest) = codec::decode_prefix(rest)?;
            rows.push(RowPlace { key: place_of(key), value: place_of(value) });
        }
        if rows.is_empty() {
            return Err(Malformed("a page has no rows"));
        }
        Ok(Self { plain, rows })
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
        self.rows.partition_point(|row| self.part(&row.key) < key)
    }

    /// The last row whose key is `key` or an earlier one, or else the first row.
    pub fn nearest(&self, key: &[u8]) -> usize {
        self.rows.partition_point(|row| self.part(&row.key) <= key).saturating_sub(1)
    }
}
