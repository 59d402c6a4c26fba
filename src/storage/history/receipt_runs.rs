//! Finds receipts in the files that compactions have written them to.

use super::{FileSet, IdFilter, id_filter::IdBits};
use crate::{
    Result,
    files::tree::{Direction, Reach, Row, Tree},
    model::{RequestId, codec},
    storage::{manifest::ReceiptRun, stored::Receipt},
};

/// The key of a receipt in its run.
pub(crate) fn receipt_key(id: RequestId) -> [u8; 16] {
    id.0.to_be_bytes()
}

impl FileSet {
    /// The newest receipt with this id. Runs that end before `horizon_millis` are not searched.
    pub fn find_receipt(&self, id: RequestId, horizon_millis: i64) -> Result<Option<Receipt>> {
        let bits = IdBits::of(id);
        let runs = self.receipt_runs.iter().rev();
        for open in runs.filter(|open| open.run.latest_millis >= horizon_millis) {
            let filter = open.filter.get_or_init(|| self.read_filter(&open.run).ok());
            if filter.as_ref().is_none_or(|filter| filter.may_have(&bits))
                && let Some(row) = self.tree_of_run(&open.run).get(&receipt_key(id))?
            {
                return self.receipt_in(&open.run, &row).map(Some);
            }
        }
        Ok(None)
    }

    pub fn read_filter(&self, run: &ReceiptRun) -> Result<IdFilter> {
        Ok(self.pages.file(run.root.file)?.read_value(run.filter_offset)?.0)
    }

    pub fn receipts_of(&self, run: &ReceiptRun) -> impl Iterator<Item = Result<Receipt>> {
        let rows = self.tree_of_run(run).scan(Vec::new()..vec![u8::MAX; 17], Direction::Forwards);
        rows.map(|row| self.receipt_in(run, &row?))
    }

    pub fn tree_of_run(&self, run: &ReceiptRun) -> Tree<'_> {
        Tree::new(&self.pages, Some(run.root), Reach::Disk)
    }

    fn receipt_in(&self, run: &ReceiptRun, row: &Row) -> Result<Receipt> {
        self.tree_of_run(run).decode(row, |row| Ok(codec::decode_prefix(&row.value)?.0))
    }
}
