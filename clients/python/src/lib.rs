//! The native half of the `sessiondb` Python package. Its stubs are in `sessiondb/_native.pyi`.

mod backup;
mod convert;
mod ctrl_c;
mod pending;
mod store;
mod template;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `sessiondb` command, and returns its exit code.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>, program: Vec<OsString>) -> u8 {
    py.detach(|| sessiondb_cli::run(arguments, program))
}

/// Refuses what was hardly meant as a directory.
#[pyfunction]
fn check_directory(py: Python<'_>, path: std::path::PathBuf) -> PyResult<()> {
    sessiondb::transport::check_directory(&path).map_err(|error| convert::raise(py, &error))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        check_directory,
        ctrl_c::ctrl_c_count,
        main,
        pending::{Bell, Pending},
        store::{Follow, Request, Store},
        template::Template,
    };
}
