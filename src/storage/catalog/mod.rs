//! The catalog: every session, app and user as of the newest snapshot, in a tree on the disk.
//!
//! It is read a row at a time, so an idle session takes no memory and no time at start-up.

mod check;
mod marks;
mod reader;
mod rows;

pub(crate) use marks::Marks;
pub(crate) use reader::Catalog;
pub(crate) use rows::{OwnerRow, SessionRow, StoredKeys, StoredState, StoredValue};
