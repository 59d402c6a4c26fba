//! Trees: sorted rows of bytes in compressed pages, which are never changed once they are written.
//!
//! An update writes the pages that it changes, and those above them, into a new file. So it costs
//! what has changed, and whoever holds the old root goes on reading the old tree.

mod layout;
mod page;
mod pages;
mod reader;
mod update;

pub(crate) use layout::{PageRef, TreeFile, TreeRef};
pub(crate) use pages::{Pages, Reach};
pub(crate) use reader::{Direction, Row, Tree};
pub(crate) use update::{RowChange, TreeUpdate};
