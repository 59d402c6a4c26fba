//! Counts how often Ctrl-C has been pressed, so that a wait on any thread or task can notice it.
//!
//! Python runs signal handlers on its main thread only, and `asyncio.run` turns Ctrl-C into a
//! cancellation like any other. So this module installs a handler that counts the signal and then
//! calls Python's handler.

#![allow(unsafe_code)]

use std::{
    ptr,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGINT, c_int, sigaction, sighandler_t};
use pyo3::prelude::*;

type Handler = extern "C" fn(c_int);

static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The address of the handler that the counting one calls, or `SIG_DFL` before there is one. It is set
/// only once: a handler installed later may call the counting one, and the two would loop forever.
static NEXT_HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);

extern "C" fn count_and_pass_on(signal: c_int) {
    COUNT.fetch_add(1, SeqCst);
    // SAFETY: before this function is installed, the address of a one-argument handler is stored.
    let next = unsafe { std::mem::transmute::<sighandler_t, Handler>(NEXT_HANDLER.load(SeqCst)) };
    next(signal);
}

/// Returns how many Ctrl-Cs have been seen.
///
/// Each call of Python's `signal.signal` removes the counting handler, so this installs it again.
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
        let is_next_handler = match NEXT_HANDLER.compare_exchange(SIG_DFL, handler, SeqCst, SeqCst)
        {
            Ok(_) => true,
            Err(next_handler) => next_handler == handler,
        };
        if is_next_handler {
            action.sa_sigaction = count_and_pass_on as Handler as sighandler_t;
            // SAFETY: the new handler only uses atomics and calls the one that it replaces.
            unsafe { sigaction(SIGINT, &action, ptr::null_mut()) };
        }
    }
    COUNT.load(SeqCst)
}
