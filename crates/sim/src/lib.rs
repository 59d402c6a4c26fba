//! A plain reference model of sessiondb, and a deterministic simulation that holds the engine to it.
//!
//! A [`Comparison`] runs random operations against any store. [`simulate`] runs them on a faulty disk,
//! and crashes it at every step. [`compare_replicas`] gives two stores the same ordered writes.

mod compare;
mod crash;
mod dice;
mod file_contents;
mod large_values;
mod mirror;
mod model;
mod replicas;
mod reply;
mod simulation;
mod sizes;
mod tally;
mod timeline;
mod trouble;
mod workload;

pub use compare::{Clock, Comparison};
pub use dice::Dice;
pub use file_contents::file_contents;
pub use mirror::Mirror;
pub use replicas::compare_replicas;
pub use simulation::{simulate, simulate_long_lives, simulate_lying_disk};
pub use tally::Tally;

/// How the store differed from the model.
pub type Failure = String;
