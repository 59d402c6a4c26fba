//! Reads sessions' histories from the segments and packs that hold them.

mod blocks;
mod moment;
mod shelf;
mod window;

pub(crate) use moment::Moment;
pub(crate) use shelf::{Home, Shelf, Slot};
