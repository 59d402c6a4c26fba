//! The open files that hold pages, and a cache of the pages that were read lately.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{PageRef, page::Page};
use crate::{
    Error, Result,
    files::{CatalogNumber, Dir, FileKind, OpenFile},
    model::{Malformed, codec},
    primitives::SharedCache,
};

/// How far a read may go for what it needs. The farthest comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Disk,
    /// It reads pages, but fails if a large value is not in the cache. For the committer, which may
    /// do only a constant amount of work for a command.
    Pages,
    /// It fails if something is not in a cache. For a thread that must not wait for the disk.
    Memory,
}

impl Reach {
    /// Fails unless it may read what `needed` may.
    pub fn check_covers(self, needed: Self) -> Result<()> {
        if self <= needed { Ok(()) } else { Err(Error::Unavailable(String::new())) }
    }
}

type PageCache = SharedCache<(CatalogNumber, u64), Arc<Page>>;

#[derive(Clone)]
pub(crate) struct Pages {
    directory: PathBuf,
    /// A file that is missing fails only the pages in it.
    files: BTreeMap<CatalogNumber, Arc<Result<OpenFile>>>,
    /// These two are apart, so that a stream of leaves does not push out the pages above them.
    leaves: PageCache,
    upper_pages: PageCache,
}

impl Pages {
    /// The pages of no files.
    pub fn new(cache_bytes: usize) -> Self {
        Self {
            directory: PathBuf::new(),
            files: BTreeMap::new(),
            leaves: PageCache::new(cache_bytes / 3),
            upper_pages: PageCache::new(cache_bytes / 3 * 2),
        }
    }

    /// The pages of other files, with the same cache. A file that is open is not opened again.
    pub fn of_files(
        &self,
        dir: &Dir,
        numbers: impl Iterator<Item = CatalogNumber>,
    ) -> Result<Self> {
        let open = |number| match dir.open(number) {
            Err(error @ Error::Io { .. }) => Err(error),
            file => Ok(Arc::new(file)),
        };
        let files = numbers.map(|number| {
            Ok((number, self.files.get(&number).cloned().map_or_else(|| open(number), Ok)?))
        });
        Ok(Self {
            directory: dir.path().into(),
            files: files.collect::<Result<_>>()?,
            leaves: self.leaves.clone(),
            upper_pages: self.upper_pages.clone(),
        })
    }

    /// The same files with a cache of their own.
    pub fn with_new_cache(&self, cache_bytes: usize) -> Self {
        let (directory, files) = (self.directory.clone(), self.files.clone());
        Self { directory, files, ..Self::new(cache_bytes) }
    }

    pub fn file(&self, number: CatalogNumber) -> Result<&OpenFile> {
        let unlisted = || Malformed("the snapshot does not list it").at(&self.path_of(number), 0);
        self.files.get(&number).ok_or_else(unlisted)?.as_ref().as_ref().map_err(Error::clone)
    }

    fn path_of(&self, number: CatalogNumber) -> PathBuf {
        Path::join(&self.directory, FileKind::Catalog.numbered(number.0).to_string())
    }

    /// The error for finding something wrong in a page.
    pub fn corrupt(&self, page: PageRef, why: Malformed) -> Error {
        why.at(&self.path_of(page.file), page.offset)
    }

    pub(super) fn get(&self, page: PageRef, reach: Reach) -> Result<Arc<Page>> {
        let cache = if page.level == 0 { &self.leaves } else { &self.upper_pages };
        cache.get_or_read((page.file, page.offset), || {
            reach.check_covers(Reach::Pages)?;
            let first = self.read_copy(page, page.offset);
            let read = first.or_else(|error| match page.copy_offset() {
                Some(offset) => self.read_copy(page, offset).or(Err(error)),
                None => Err(error),
            });
            read.map(Arc::new)
        })
    }

    /// Fails unless each copy of the page can be read from the disk.
    pub fn check(&self, page: PageRef) -> Result<()> {
        let mut offsets = [page.offset].into_iter().chain(page.copy_offset());
        offsets.try_for_each(|offset| self.read_copy(page, offset).map(drop))
    }

    fn read_copy(&self, page: PageRef, offset: u64) -> Result<Page> {
        let plain = self.file(page.file)?.read_page(offset, page.size_bytes)?;
        Page::decode(plain.into()).map_err(|why| self.corrupt(page, why))
    }

    /// The page that the row at `index` of `page` refers to.
    pub(super) fn child(&self, parent: PageRef, page: &Page, index: usize) -> Result<PageRef> {
        let child = codec::decode::<PageRef>(page.value(index)).ok();
        let child = child.filter(|child| child.level.checked_add(1) == Some(parent.level));
        child.ok_or_else(|| self.corrupt(parent, Malformed("a page refers to an impossible one")))
    }
}
