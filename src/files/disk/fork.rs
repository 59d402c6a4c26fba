//! Keeps a forked child from holding what belongs to its parent.
//!
//! A child inherits every descriptor. Its copy of a lock would keep the directory locked after the
//! parent has died, and its copy of a socket would keep peers waiting for an answer.

#![allow(unsafe_code)]

use std::{
    io,
    ops::{Deref, DerefMut},
    os::fd::{AsRawFd, RawFd},
    sync::{
        Once,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

static FORKS: AtomicU64 = AtomicU64::new(0);
/// The forks that this process has begun, and those that it has finished.
static BEGUN: AtomicU64 = AtomicU64::new(0);
static FINISHED: AtomicU64 = AtomicU64::new(0);
/// One bit for each descriptor that a child lets go of.
static GUARDED: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];

/// How many forks lie between the first process and this one. What was made under another count
/// has lost its threads, and must be neither used nor dropped.
pub fn fork_count() -> u64 {
    static HANDLER: Once = Once::new();
    // SAFETY: the handlers use only atomics and calls that are safe in a forked child.
    HANDLER.call_once(|| unsafe {
        libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
    });
    FORKS.load(SeqCst)
}

extern "C" fn before_fork() {
    BEGUN.fetch_add(1, SeqCst);
}

extern "C" fn in_parent() {
    FINISHED.fetch_add(1, SeqCst);
}

extern "C" fn in_child() {
    FINISHED.store(BEGUN.load(SeqCst), SeqCst);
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

    /// Opens a descriptor that no child has. If another thread forks before it is guarded, that
    /// child has a copy, so the descriptor is closed and opened again.
    pub fn open(mut open: impl FnMut() -> io::Result<T>) -> io::Result<Self> {
        fork_count();
        loop {
            let finished_before = FINISHED.load(SeqCst);
            let guarded = Self::new(open()?);
            if BEGUN.load(SeqCst) == finished_before {
                return Ok(guarded);
            }
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_descriptor_that_a_child_may_have_is_opened_again() {
        let mut open_count = 0;
        let open_and_fork = || {
            let file = std::fs::File::open("/dev/null");
            open_count += 1;
            if open_count == 1 {
                // SAFETY: the child exits at once, and the parent waits for it.
                unsafe {
                    match libc::fork() {
                        0 => libc::_exit(0),
                        child => libc::waitpid(child, std::ptr::null_mut(), 0),
                    };
                }
            }
            file
        };
        ParentOnly::open(open_and_fork).unwrap();
        assert_eq!(open_count, 2);
    }
}
