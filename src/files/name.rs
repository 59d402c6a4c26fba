//! The names of a store's files. A file with any other name is never touched.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileKind {
    Segment,
    Pack,
    Snapshot,
    /// A snapshot that is still being written.
    Draft,
    /// A file whose blocks exist, waiting to become a segment.
    Spare,
}

impl FileKind {
    const ALL: [Self; 5] = [Self::Segment, Self::Pack, Self::Snapshot, Self::Draft, Self::Spare];

    pub fn numbered(self, number: u64) -> FileName {
        FileName { kind: self, number }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Segment => "segment",
            Self::Pack => "pack",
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
