//! The native half of the `sessiondb` Python package. Its stubs are in `sessiondb/_native.pyi`.
//!
//! Python builds a `Request` and gives it to a `Store`, which returns a `Pending` call. Python waits
//! for that call on a thread or on an event loop, and then takes its result as Python values.

mod allocator;
mod backup;
mod builder;
mod ctrl_c;
mod errors;
mod feed;
mod follow;
mod langgraph;
mod listeners;
mod lock;
mod pending;
mod plan;
mod replies;
mod request;
mod store;
mod warnings;

use std::{ffi::OsString, path::PathBuf};

use pyo3::prelude::*;

use crate::errors::OrRaise;

/// Runs the `sessiondb` command, and returns its exit code.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>, program: Vec<OsString>) -> u8 {
    allocator::use_mimalloc();
    py.detach(|| sessiondb_cli::run(arguments, program))
}

/// Refuses a path that was probably not meant as a directory, such as `127.0.0.1:7465`.
#[pyfunction]
fn check_directory(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    sessiondb::transport::check_directory(&path).or_raise(py)
}

/// Converts a time that counts seconds, or milli-, micro- or nanoseconds, to seconds.
/// Returns `None` if the number is not in the years 0 to 9999 in any of those units.
#[pyfunction]
fn saved_time(number: f64) -> Option<f64> {
    let time = sessiondb::adk::saved_time("timestamp", number).ok()?;
    Some(time.seconds())
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        builder::build_events,
        check_directory,
        ctrl_c::ctrl_c_count,
        feed::Feed,
        follow::Follow,
        langgraph::{FoundCheckpoint, LoadedCheckpoint, Threads},
        listeners::Notifier,
        main,
        pending::Pending,
        plan::Plan,
        replies::{RawEvent, RawHit, RawPage, RawSession},
        request::Request,
        saved_time,
        store::Store,
        warnings::take_warning,
    };
}
