//! Keeps a forked child from holding what belongs to its parent.
//!
//! A child inherits every descriptor. Its copy of a lock would keep the directory locked after the
//! parent has died, and its copy of a socket would keep peers waiting for an answer.

#![allow(unsafe_code)]

use std::{
    ops::{Deref, DerefMut},
    os::fd::{AsRawFd, RawFd},
    sync::{
        Once,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

static FORKS: AtomicU64 = AtomicU64::new(0);
/// One bit for each descriptor that a child lets go of.
static GUARDED: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];

/// How many forks lie between the first process and this one. What was made under another count
/// has lost its threads, and must be neither used nor dropped.
pub fn fork_count() -> u64 {
    static HANDLER: Once = Once::new();
    // SAFETY: the handler uses only atomics and calls that are safe in a forked child.
    HANDLER.call_once(|| unsafe { _ = libc::pthread_atfork(None, None, Some(in_child)) });
    FORKS.load(SeqCst)
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, SeqCst);
    // SAFETY: the path is a C string.
    let null = unsafe { libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC) };
    for (index, word) in GUARDED.iter().enumerate().filter(|(_, word)| word.load(SeqCst) != 0) {
        let bits = word.swap(0, SeqCst);
        for fd in (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| (index * 64 + bit) as RawFd)
        {
            // SAFETY: the number stays open, now on /dev/null, so its owner may still close it.
            unsafe {
                libc::dup2(null, fd);
                libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
    }
    // SAFETY: nothing else knows this descriptor.
    unsafe { libc::close(null) };
}

/// A descriptor that forked children do not keep.
#[derive(Debug)]
pub struct ParentOnly<T: AsRawFd>(T);

impl<T: AsRawFd> ParentOnly<T> {
    /// Guards `owner`'s descriptor until this is dropped.
    pub fn new(owner: T) -> Self {
        fork_count();
        let guarded = Self(owner);
        guarded.bit().map(|(word, bit)| word.fetch_or(bit, SeqCst));
        guarded
    }

    fn bit(&self) -> Option<(&'static AtomicU64, u64)> {
        let fd = usize::try_from(self.0.as_raw_fd()).ok()?;
        Some((GUARDED.get(fd / 64)?, 1 << (fd % 64)))
    }
}

impl<T: AsRawFd> Deref for ParentOnly<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: AsRawFd> DerefMut for ParentOnly<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: AsRawFd> Drop for ParentOnly<T> {
    fn drop(&mut self) {
        self.bit().map(|(word, bit)| word.fetch_and(!bit, SeqCst));
    }
}
