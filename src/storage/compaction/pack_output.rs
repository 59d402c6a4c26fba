//! Fills new packs, one after another.

use super::Work;
use crate::{
    Result,
    files::pack::{Content, Extent, PackRef, PackWriter},
};

pub(super) struct PackOutput<'a> {
    work: &'a Work<'a>,
    writer: Option<PackWriter>,
    finished: Vec<PackRef>,
}

impl<'a> PackOutput<'a> {
    pub fn new(work: &'a Work<'a>) -> Self {
        Self { work, writer: None, finished: Vec::new() }
    }

    /// Fills the next slot, and returns it.
    pub fn push(&mut self, content: Content, bytes: &[u8]) -> Result<Extent> {
        let Work { new_files, sizes, pass, pace, .. } = self.work;
        pace.before_copying(bytes.len())?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(new_files.create_pack(sizes.block_bytes)?),
        };
        let slot = writer.push(content, bytes)?;
        if writer.size_bytes() >= pass.pack_bytes {
            self.end_pack()?;
        }
        Ok(slot)
    }

    /// Says that the next slot is not read together with the last.
    pub fn end_run(&mut self) -> Result<()> {
        self.writer.as_mut().map_or(Ok(()), PackWriter::end_run)
    }

    fn end_pack(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            self.finished.push(writer.finish()?);
        }
        Ok(())
    }

    /// Syncs the new packs, and returns them.
    pub fn finish(mut self) -> Result<Vec<PackRef>> {
        self.end_pack()?;
        Ok(self.finished)
    }
}
