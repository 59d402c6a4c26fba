//! The names of a store's files. A file with any other name is never touched.

use std::fmt;

use crate::model::codec::{Decode, Encode};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileKind {
    Segment,
    Pack,
    /// Pages of the catalog, or of receipts.
    Catalog,
    Snapshot,
    /// A snapshot that is still being written.
    Draft,
    /// A file whose blocks exist, waiting to become a segment.
    Spare,
}

impl FileKind {
    const ALL: [Self; 6] =
        [Self::Segment, Self::Pack, Self::Catalog, Self::Snapshot, Self::Draft, Self::Spare];

    pub fn numbered(self, number: u64) -> FileName {
        FileName { kind: self, number }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Segment => "segment",
            Self::Pack => "pack",
            Self::Catalog => "catalog",
            Self::Snapshot => "snapshot",
            Self::Draft => "draft",
            Self::Spare => "spare",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileName {
    pub kind: FileKind,
    pub number: u64,
}

impl FileName {
    pub fn parse(text: &str) -> Option<Self> {
        let (label, number) = text.strip_suffix(".sdb")?.split_once('-')?;
        let kind = FileKind::ALL.into_iter().find(|kind| kind.label() == label)?;
        Some(kind.numbered(number.parse().ok()?)).filter(|name| name.to_string() == text)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:010}.sdb", self.kind.label(), self.number)
    }
}

/// A number that names one kind of file.
pub(crate) trait FileNumber: From<u64> {
    const KIND: FileKind;
}

macro_rules! file_numbers {
    ($($(#[$doc:meta])* $name:ident names $kind:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
        pub(crate) struct $name(pub u64);

        impl $name {
            pub fn next(self) -> Self {
                Self(self.0 + 1)
            }
        }

        impl FileNumber for $name {
            const KIND: FileKind = FileKind::$kind;
        }

        impl From<u64> for $name {
            fn from(number: u64) -> Self {
                Self(number)
            }
        }

        impl From<$name> for FileName {
            fn from(number: $name) -> Self {
                FileKind::$kind.numbered(number.0)
            }
        }
    )*};
}

file_numbers! {
    /// Segments are numbered in the order of the log, with no gaps.
    SegmentNumber names Segment;
    /// Each new pack has a higher number than any before it.
    PackNumber names Pack;
    /// Each new file of pages has a higher number than any before it.
    CatalogNumber names Catalog;
    /// The newest snapshot has the highest number.
    SnapshotNumber names Snapshot;
}

impl SegmentNumber {
    pub const FIRST: Self = Self(1);

    /// The numbers from this one up to `end`, without `end`.
    pub fn up_to(self, end: Self) -> impl Iterator<Item = Self> {
        (self.0..end.0).map(Self)
    }
}

impl SnapshotNumber {
    /// Stands for the empty store, which has no snapshot file.
    pub const EMPTY_STORE: Self = Self(0);

    /// The name that the snapshot has while it is being written.
    pub fn draft(self) -> FileName {
        FileKind::Draft.numbered(self.0)
    }
}
