//! Reads the files that are named on the command line, such as saved sessions.

pub mod file_kind;
pub mod listed;
mod sink;
pub mod text;

pub use sink::{ParseDocument, Sink};
