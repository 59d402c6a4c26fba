//! Writes the tree that results from changing another.
//!
//! It goes through the old tree in the order of the keys. A page under which nothing changes is kept
//! as it is. The rows of the others are collected, one list for each level, and written as new pages.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::{PageRef, Pages, Reach, TreeFile, TreeRef, page::Page};
use crate::{
    Result,
    files::{CatalogNumber, ChunkWriter},
    model::codec,
};

/// Sets the value of a key, or removes the key.
pub(crate) struct RowChange {
    pub key: Bytes,
    pub value: Option<Bytes>,
}

/// What an update reads from and writes to.
pub(crate) struct TreeUpdate<'a> {
    pub old_pages: &'a Pages,
    pub old_tree: &'a TreeRef,
    /// The files whose pages are all written again, so that the new tree does not need them.
    pub emptied_files: BTreeSet<CatalogNumber>,
    pub new_number: CatalogNumber,
    /// The caller syncs it.
    pub new_file: &'a mut ChunkWriter,
    /// About how large a leaf is before compression.
    pub page_bytes: usize,
    /// It is told the size of each new page, and can stop the update by failing.
    pub before_writing: &'a dyn Fn(usize) -> Result<()>,
}

impl TreeUpdate<'_> {
    /// Makes the changes, whose keys must rise.
    pub fn run(self, mut changes: impl Iterator<Item = Result<RowChange>>) -> Result<TreeRef> {
        let (old_root, mut files) = (self.old_tree.root, self.old_tree.files.clone());
        files.push(TreeFile { number: self.new_number, total_bytes: 0, live_bytes: 0 });
        let mut builder = Builder {
            update: self,
            next_change: changes.next().transpose()?,
            later_changes: &mut changes,
            files,
            levels: Vec::new(),
        };
        match old_root {
            Some(root) => builder.rewrite(root, None)?,
            None => builder.add_changes_before(None)?,
        }
        builder.finish()
    }
}

struct Builder<'a, 'b> {
    update: TreeUpdate<'a>,
    next_change: Option<RowChange>,
    later_changes: &'b mut dyn Iterator<Item = Result<RowChange>>,
    files: Vec<TreeFile>,
    /// For each level, from the leaves up, the rows that are not in a page yet.
    levels: Vec<UnwrittenRows>,
}

#[derive(Default)]
struct UnwrittenRows {
    rows: Vec<(Bytes, Bytes)>,
    size_bytes: usize,
}

impl Builder<'_, '_> {
    /// Whether the next change is before `end`. `None` is the end of the tree.
    fn has_change_before(&self, end: Option<&[u8]>) -> bool {
        self.next_change.as_ref().is_some_and(|change| end.is_none_or(|end| change.key < end))
    }

    fn add_next_change(&mut self) -> Result<()> {
        let following = self.later_changes.next().transpose()?;
        match std::mem::replace(&mut self.next_change, following) {
            Some(RowChange { key, value: Some(value) }) => self.add(0, key, value),
            Some(_) | None => Ok(()),
        }
    }

    fn add_changes_before(&mut self, end: Option<&[u8]>) -> Result<()> {
        while self.has_change_before(end) {
            self.add_next_change()?;
        }
        Ok(())
    }

    /// Adds what is under an old page, with the changes before `end`.
    fn rewrite(&mut self, reference: PageRef, end: Option<&[u8]>) -> Result<()> {
        let pages = self.update.old_pages;
        let page = pages.get(reference, Reach::Disk)?;
        if let Some(file) = self.files.iter_mut().find(|file| file.number == reference.file) {
            file.live_bytes = file.live_bytes.saturating_sub(reference.disk_bytes());
        }
        if reference.level == 0 {
            return self.rewrite_leaf(&page, end);
        }
        for index in 0..page.row_count() {
            let child = pages.child(reference, &page, index)?;
            let end = if index + 1 < page.row_count() { Some(page.key(index + 1)) } else { end };
            if self.has_change_before(end) || self.must_move(child) || !self.end_pages(child)? {
                self.rewrite(child, end)?;
            } else {
                let (key, value) = (page.key(index), page.value(index));
                self.add(reference.level.into(), page.shared(key), page.shared(value))?;
            }
        }
        Ok(())
    }

    fn rewrite_leaf(&mut self, page: &Page, end: Option<&[u8]>) -> Result<()> {
        for index in 0..page.row_count() {
            let key = page.key(index);
            self.add_changes_before(Some(key))?;
            if self.next_change.as_ref().is_some_and(|change| change.key == key) {
                self.add_next_change()?;
            } else {
                self.add(0, page.shared(key), page.shared(page.value(index)))?;
            }
        }
        self.add_changes_before(end)
    }

    /// Whether the page, or one under it, may be in a file that is to be emptied. A page refers only
    /// to its own file and to older ones.
    fn must_move(&self, page: PageRef) -> bool {
        let emptied = &self.update.emptied_files;
        emptied.contains(&page.file)
            || (page.level > 0 && emptied.first().is_some_and(|oldest| *oldest < page.file))
    }

    /// Writes the rows that come before an old page, so that this can be kept. Returns false if they
    /// are too few for a page of their own, and should be joined with its rows instead.
    fn end_pages(&mut self, kept: PageRef) -> Result<bool> {
        for level in 0..=usize::from(kept.level) {
            let Some(unwritten) = self.levels.get(level) else { break };
            match unwritten.rows.len() {
                0 => {}
                _ if unwritten.size_bytes < self.page_bytes(level) / 4 => return Ok(false),
                count => self.write_page(level, count)?,
            }
        }
        Ok(true)
    }

    /// Small leaves make reading one row quick. The pages above are read once and then cached.
    fn page_bytes(&self, level: usize) -> usize {
        self.update.page_bytes * if level == 0 { 1 } else { 2 }
    }

    fn add(&mut self, level: usize, key: Bytes, value: Bytes) -> Result<()> {
        if self.levels.len() <= level {
            self.levels.resize_with(level + 1, UnwrittenRows::default);
        }
        let (page_bytes, unwritten) = (self.page_bytes(level), &mut self.levels[level]);
        unwritten.size_bytes += key.len() + value.len();
        unwritten.rows.push((key, value));
        // Each level must have fewer pages than the one below, however long the keys are.
        let least_count = if level == 0 { 1 } else { 2 };
        // Half a page is left over, so that the last page is not nearly empty.
        if unwritten.size_bytes < page_bytes + page_bytes / 2 || unwritten.rows.len() <= least_count
        {
            return Ok(());
        }
        let mut size_bytes = 0;
        let fitting = unwritten.rows.iter().take_while(|(key, value)| {
            size_bytes += key.len() + value.len();
            size_bytes <= page_bytes
        });
        let count = fitting.count().max(least_count);
        self.write_page(level, count)
    }

    /// Writes the first `count` rows of a level as a page, and adds that to the level above.
    fn write_page(&mut self, level: usize, count: usize) -> Result<()> {
        let unwritten = &mut self.levels[level];
        let first_key = unwritten.rows[0].0.clone();
        let mut plain = Vec::with_capacity(unwritten.size_bytes + 4 * count);
        for (key, value) in unwritten.rows.drain(..count) {
            unwritten.size_bytes -= key.len() + value.len();
            Page::encode_row(&key, &value, &mut plain);
        }
        (self.update.before_writing)(plain.len())?;
        let file = &mut *self.update.new_file;
        let offset = file.offset();
        let size_bytes = file.write_page(&plain)?;
        let page = PageRef { file: self.update.new_number, offset, size_bytes, level: level as u8 };
        if let Some(copy_offset) = page.copy_offset() {
            file.repeat_last_chunk_at(copy_offset)?;
        }
        let own = self.files.last_mut().expect("the new file is the last");
        own.total_bytes += page.disk_bytes();
        own.live_bytes += page.disk_bytes();
        self.add(level + 1, first_key, codec::to_vec(&page).into())
    }

    /// Writes what is left at each level, until one page is above all others.
    fn finish(mut self) -> Result<TreeRef> {
        let (mut level, mut root) = (0, None);
        while let Some((unwritten, above)) = self.levels[level..].split_first() {
            let is_top = level > 0 && above.iter().all(|unwritten| unwritten.rows.is_empty());
            match &unwritten.rows[..] {
                [] => {}
                [(_, only)] if is_top => {
                    root = Some(codec::decode(only).expect("it was decoded or encoded before"));
                    break;
                }
                rows => self.write_page(level, rows.len())?,
            }
            level += 1;
        }
        self.files.retain(|file| file.live_bytes > 0);
        Ok(TreeRef { root, files: self.files })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fastrand::Rng;

    use super::*;
    use crate::files::{
        Dir, FileKind,
        disk::MemoryDisk,
        tree::{Direction, Tree},
    };

    type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

    fn key(rng: &mut Rng) -> Vec<u8> {
        format!("{:0width$}", rng.u32(..600), width = [4, 4, 4, 90][rng.usize(..4)]).into_bytes()
    }

    fn check(tree: Tree<'_>, reference: &TreeRef, rows: &Rows, rng: &mut Rng) {
        let (start, end) = (key(rng), key(rng));
        for (start, end) in [(start.clone().min(end.clone()), start.max(end)), (vec![], vec![255])]
        {
            let scan = |direction| {
                let found = tree.scan(start.clone()..end.clone(), direction).map(Result::unwrap);
                found.map(|row| (row.key.to_vec(), row.value.to_vec())).collect::<Vec<_>>()
            };
            let expected = rows.range(start.clone()..end.clone());
            let expected = expected.map(|(key, value)| (key.clone(), value.clone()));
            assert!(expected.clone().eq(scan(Direction::Forwards)));
            assert!(expected.rev().eq(scan(Direction::Backwards)));
        }
        for wanted in (0..20).map(|_| key(rng)) {
            let found = tree.get(&wanted).unwrap().map(|row| row.value.to_vec());
            assert_eq!(found.as_ref(), rows.get(&wanted));
        }
        let mut live_bytes = BTreeMap::new();
        let count = |page: PageRef| {
            *live_bytes.entry(page.file).or_insert(0) += page.disk_bytes();
            tree.pages.check(page)
        };
        tree.for_each_page(count).unwrap();
        assert!(reference.files.iter().map(|file| (file.number, file.live_bytes)).eq(live_bytes));
    }

    #[test]
    fn a_tree_holds_what_a_map_does_after_any_changes() {
        for seed in 0..20 {
            let (mut rng, dir) = (Rng::with_seed(seed), Dir::new(MemoryDisk::default()));
            let (mut rows, mut reference, mut pages) =
                (Rows::new(), TreeRef::default(), Pages::new(0));
            for number in (1..25).map(CatalogNumber) {
                let (count, removed_percent) = ([1, 5, 300][rng.usize(..3)], rng.u32(..=100));
                let mut changes = BTreeMap::new();
                for _ in 0..count {
                    let value = vec![rng.u8(..); [0, 10, 400][rng.usize(..3)]];
                    changes.insert(
                        key(&mut rng),
                        (rng.u32(..100) >= removed_percent).then_some(value),
                    );
                }
                if rng.u32(..10) == 0 {
                    changes.extend(rows.keys().skip(rng.usize(..3)).map(|key| (key.clone(), None)));
                }
                for (key, value) in changes.clone() {
                    drop(value.map_or(rows.remove(&key), |value| rows.insert(key, value)));
                }
                let numbers = reference.files.iter().map(|file| file.number);
                let emptied_files: BTreeSet<_> = numbers.filter(|_| rng.u32(..5) == 0).collect();
                let mut file =
                    ChunkWriter::new(dir.create(number).unwrap(), FileKind::Catalog).unwrap();
                let update = TreeUpdate {
                    old_pages: &pages,
                    old_tree: &reference,
                    emptied_files: emptied_files.clone(),
                    new_number: number,
                    new_file: &mut file,
                    page_bytes: [1, 200, 4000][seed as usize % 3],
                    before_writing: &|_| Ok(()),
                };
                let change = |(key, value): (Vec<u8>, Option<Vec<u8>>)| {
                    Ok(RowChange { key: key.into(), value: value.map(Bytes::from) })
                };
                reference = update.run(changes.into_iter().map(change)).unwrap();
                file.sync().unwrap();
                assert!(reference.files.iter().all(|file| !emptied_files.contains(&file.number)));
                pages =
                    pages.of_files(&dir, reference.files.iter().map(|file| file.number)).unwrap();
                let tree = Tree::new(&pages, reference.root, Reach::Disk);
                check(tree, &reference, &rows, &mut rng);
            }
        }
    }
}
