//! Counts Ctrl-Cs, for the waits that Python does not tell of them.
//!
//! Python runs signal handlers on its main thread only, and `asyncio.run` turns Ctrl-C into a
//! cancellation like any other. So a counter goes in front of Python's handler, which still runs.

#![allow(unsafe_code)]

use std::{
    ptr,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGINT, c_int, sigaction, sighandler_t};
use pyo3::prelude::*;

type Handler = extern "C" fn(c_int);

static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The address of the handler behind the counter, or `SIG_DFL` before there is one. It is set once,
/// so the counter never goes in front of a later handler that may itself call the counter.
static NEXT_HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);

extern "C" fn count_and_pass_on(signal: c_int) {
    COUNT.fetch_add(1, SeqCst);
    // SAFETY: before this function is installed, the address of a one-argument handler is stored.
    let next = unsafe { std::mem::transmute::<sighandler_t, Handler>(NEXT_HANDLER.load(SeqCst)) };
    next(signal);
}

/// How many Ctrl-Cs have been seen. Each `signal.signal` removes the counter, so this puts it back.
/// The caller holds the interpreter's lock, which keeps `signal.signal` from running meanwhile.
#[pyfunction]
pub fn ctrl_c_count() -> usize {
    // SAFETY: zeros are a valid `sigaction`, and with a null new action the call only fills it in.
    let mut action = unsafe {
        let mut action = std::mem::zeroed::<sigaction>();
        sigaction(SIGINT, ptr::null(), &mut action);
        action
    };
    let handler = action.sa_sigaction;
    if handler != SIG_DFL && handler != SIG_IGN && action.sa_flags & SA_SIGINFO == 0 {
        let first = NEXT_HANDLER.compare_exchange(SIG_DFL, handler, SeqCst, SeqCst);
        if first.is_ok() || first == Err(handler) {
            action.sa_sigaction = count_and_pass_on as Handler as sighandler_t;
            // SAFETY: the new handler only uses atomics and calls the one that it replaces.
            unsafe { sigaction(SIGINT, &action, ptr::null_mut()) };
        }
    }
    COUNT.load(SeqCst)
}
