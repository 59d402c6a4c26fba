//! The files of the index, as tantivy sees them.
//!
//! A search has to commit the writes before it, which must not cost a sync. So new files stay in memory, unless
//! they are large, until [`IndexDirectory::save`] is called. A crash takes the index back to that point.

mod checked_file;
mod contents;
mod for_tantivy;
mod new_file;

pub(crate) use contents::IndexDirectory;
