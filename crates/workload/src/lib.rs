//! Realistic agent traffic, and the timing loops that every benchmark of sessiondb shares.

mod conversation;
mod disk;
mod load;
mod timing;

pub use conversation::{conversation, prose};
pub use disk::bare_sync;
pub use load::{Load, Measured};
pub use timing::{Summary, Timings, on_threads};
