//! The structures that refer to a tree and to its pages.

use std::ops::Range;

use crate::{
    files::{CatalogNumber, SECTOR_BYTES},
    model::codec::{Decode, Encode},
};

/// Where a page lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct PageRef {
    pub file: CatalogNumber,
    pub offset: u64,
    /// The size of its chunk.
    pub size_bytes: u32,
    /// 0 for a leaf, which holds rows. Any other page holds the first key of each page below it.
    pub level: u8,
}

impl PageRef {
    /// Where its second copy starts. Only leaves have none, since damage to another page would hide
    /// all that is below it. Near the root, the copies are too far apart to share a sector.
    pub(super) fn copy_offset(&self) -> Option<u64> {
        let gap_bytes = if self.level > 1 { SECTOR_BYTES } else { 0 };
        (self.level > 0).then(|| self.offset.saturating_add(u64::from(self.size_bytes) + gap_bytes))
    }

    /// The part of the file that it takes, with its copy.
    pub fn range(&self) -> Range<u64> {
        let last_offset = self.copy_offset().unwrap_or(self.offset);
        self.offset..last_offset.saturating_add(self.size_bytes.into())
    }

    pub(super) fn disk_bytes(&self) -> u64 {
        self.range().end - self.offset
    }
}

/// What a snapshot knows of a tree.
#[derive(Debug, Clone, Default, PartialEq, Encode, Decode)]
pub(crate) struct TreeRef {
    /// `None` if the tree has no rows.
    pub root: Option<PageRef>,
    /// The files that hold its pages, by number.
    pub files: Vec<TreeFile>,
}

/// A file that holds some of a tree's pages.
#[derive(Debug, Clone, Copy, PartialEq, Encode, Decode)]
pub(crate) struct TreeFile {
    pub number: CatalogNumber,
    /// The size of all pages that were written to it.
    pub total_bytes: u64,
    /// The size of those that are still part of the tree.
    pub live_bytes: u64,
}

impl TreeRef {
    pub fn live_bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| sum.saturating_add(file.live_bytes))
    }
}
