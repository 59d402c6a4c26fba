//! Finds rows in a tree.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;

use super::{PageRef, Pages, Reach, page::Page};
use crate::{Result, files::CatalogNumber, model::Malformed};

#[derive(Clone, Copy)]
pub(crate) struct Tree<'a> {
    pub pages: &'a Pages,
    pub root: Option<PageRef>,
    pub reach: Reach,
    /// A scan passes over the pages in older files than this, and so over all that lies below them.
    pub oldest_file: CatalogNumber,
}

pub(crate) struct Row {
    pub key: Bytes,
    pub value: Bytes,
    /// The leaf that it is in.
    pub page: PageRef,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Forwards,
    Backwards,
}

impl Row {
    fn at(reference: PageRef, page: &Page, index: usize) -> Self {
        let (key, value) = (page.shared(page.key(index)), page.shared(page.value(index)));
        Self { key, value, page: reference }
    }
}

impl<'a> Tree<'a> {
    pub fn new(pages: &'a Pages, root: Option<PageRef>, reach: Reach) -> Self {
        Self { pages, root, reach, oldest_file: CatalogNumber::default() }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Row>> {
        let Some(mut reference) = self.root else { return Ok(None) };
        loop {
            let page = self.pages.get(reference, self.reach)?;
            let index = page.nearest(key);
            if reference.level == 0 {
                return Ok((page.key(index) == key).then(|| Row::at(reference, &page, index)));
            }
            reference = self.pages.child(reference, &page, index)?;
        }
    }

    /// The rows whose keys are in `keys`. A page that cannot be read gives one error, and the rows
    /// after it follow.
    pub fn scan(
        &self,
        keys: Range<Vec<u8>>,
        direction: Direction,
    ) -> impl Iterator<Item = Result<Row>> + use<'a> {
        Scan { tree: *self, keys, direction, next_page: self.root, path: Vec::new() }
    }

    /// Reads something from a row, and says where that lies if it is malformed.
    pub fn decode<'r, T>(
        &self,
        row: &'r Row,
        decode: impl FnOnce(&'r Row) -> Result<T, Malformed>,
    ) -> Result<T> {
        decode(row).map_err(|why| self.pages.corrupt(row.page, why))
    }

    /// Calls `visit` on each page of the tree. It reads no leaf.
    pub fn for_each_page(&self, mut visit: impl FnMut(PageRef) -> Result<()>) -> Result<()> {
        let mut unvisited: Vec<PageRef> = self.root.into_iter().collect();
        while let Some(reference) = unvisited.pop() {
            visit(reference)?;
            if reference.level > 0 {
                let page = self.pages.get(reference, self.reach)?;
                for index in (0..page.row_count()).rev() {
                    unvisited.push(self.pages.child(reference, &page, index)?);
                }
            }
        }
        Ok(())
    }
}

struct Scan<'a> {
    tree: Tree<'a>,
    keys: Range<Vec<u8>>,
    direction: Direction,
    /// The page to go down into next.
    next_page: Option<PageRef>,
    /// The pages from the root down, each with the indexes of the rows that are still to visit.
    path: Vec<(PageRef, Arc<Page>, Range<usize>)>,
}

impl Scan<'_> {
    fn next_row(&mut self) -> Result<Option<Row>> {
        loop {
            if let Some(reference) = self.next_page.take()
                && reference.file >= self.tree.oldest_file
            {
                let page = self.tree.pages.get(reference, self.tree.reach)?;
                let start = match reference.level {
                    0 => page.count_before(&self.keys.start),
                    _ => page.nearest(&self.keys.start),
                };
                let end = page.count_before(&self.keys.end);
                self.path.push((reference, page, start..end));
            }
            let Some((reference, page, indexes)) = self.path.last_mut() else { return Ok(None) };
            let index = match self.direction {
                Direction::Forwards => indexes.next(),
                Direction::Backwards => indexes.next_back(),
            };
            match index {
                None => drop(self.path.pop()),
                Some(index) if reference.level == 0 => {
                    return Ok(Some(Row::at(*reference, page, index)));
                }
                Some(index) => {
                    self.next_page = Some(self.tree.pages.child(*reference, page, index)?)
                }
            }
        }
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.next_row().transpose()
    }
}
