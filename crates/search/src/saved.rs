//! The list of the index's files, which is the one thing that makes them count after a restart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sessiondb::{Result, transport::IndexFiles};

use crate::failure::Failure;

pub(crate) const LIST_NAME: &str = "list";
const DRAFT_NAME: &str = "draft";
/// An index of any other version is built again. Raise it when words, fields or tantivy's format change.
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SavedList {
    /// The checksum of each file, by name.
    pub files: BTreeMap<String, u32>,
    /// The few small files that tantivy replaces in one step, by name.
    pub notes: BTreeMap<String, String>,
}

impl SavedList {
    /// An empty list if none has been saved.
    pub fn read(disk: &IndexFiles) -> Result<Self, Failure> {
        let Some(file) = disk.open(LIST_NAME) else { return Ok(Self::default()) };
        let bytes = file.read(0, file.size_bytes()? as usize)?;
        let intact = bytes.split_last_chunk().filter(|(json, crc)| checksum(json) == **crc);
        let list = intact.and_then(|(json, _)| serde_json::from_slice(json).ok());
        list.ok_or_else(|| {
            Failure::Index("its list of files is damaged, or is from another release".into())
        })
    }

    /// Replaces the saved list in one step. Its files must be durable.
    pub fn write(&self, disk: &IndexFiles) -> Result<()> {
        let mut bytes = serde_json::to_vec(self).expect("it has only text and numbers");
        bytes.extend(checksum(&bytes));
        disk.create(DRAFT_NAME)?.append(&bytes)?;
        disk.sync(DRAFT_NAME)?;
        disk.sync_names()?;
        disk.rename(DRAFT_NAME, LIST_NAME)?;
        disk.sync_names()
    }
}

fn checksum(json: &[u8]) -> [u8; 4] {
    (crc32fast::hash(json) ^ VERSION).to_le_bytes()
}
