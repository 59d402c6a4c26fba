//! Keeps the engine's warnings until Python takes them, since the engine's threads never call Python.

use std::{
    collections::VecDeque,
    sync::{Mutex, Once},
};

use pyo3::prelude::*;
use sessiondb_cli::{Warning, report_warnings};

use crate::lock::lock;

/// If more than this are waiting, the oldest are dropped.
const MOST_KEPT: usize = 256;

static KEPT: Mutex<VecDeque<Warning>> = Mutex::new(VecDeque::new());

/// This waits for the first store, because the `sessiondb` command reports warnings in its own way.
pub fn start_keeping() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| report_warnings(keep));
}

fn keep(warning: Warning) {
    let mut kept = lock(&KEPT);
    if kept.len() == MOST_KEPT {
        kept.pop_front();
    }
    kept.push_back(warning);
}

/// Removes the oldest warning, and returns whether it is an error, and its text.
#[pyfunction]
pub fn take_warning() -> Option<(bool, String)> {
    lock(&KEPT).pop_front().map(|Warning { is_error, text }| (is_error, text))
}
