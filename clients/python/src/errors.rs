//! Turns the store's errors into the exceptions of `sessiondb.errors`.

use pyo3::prelude::*;
use sessiondb::Error;

/// Converts the result of a call on the store to a result for Python.
pub trait OrRaise<T> {
    /// Replaces an error with the exception for its kind.
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for sessiondb::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(PyErr::from_value(exception(py, &error)?)),
        }
    }
}

fn exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    py.import("sessiondb.errors")?.call_method1("_from_kind", (error.kind(), error.to_string()))
}
