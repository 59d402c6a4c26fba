//! The engine's locks: the standard library's, without poisoning.
//!
//! parking_lot keeps every waiting thread in one table for the whole process. A forked child
//! inherits entries for threads that it does not have, and can hang on them. These locks keep
//! nothing outside themselves, so a child that abandons a store can open another.

use std::{
    sync::{self, PoisonError},
    time::Duration,
};

pub(crate) use sync::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};

#[derive(Default)]
pub(crate) struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A mutex that a busy thread cannot take again ahead of one that is waiting.
pub(crate) struct FairMutex<T> {
    turn: Mutex<()>,
    value: Mutex<T>,
}

impl<T> FairMutex<T> {
    pub fn new(value: T) -> Self {
        Self { turn: Mutex::new(()), value: Mutex::new(value) }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        let _turn = self.turn.lock();
        self.value.lock()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let _turn = self.turn.0.try_lock().ok()?;
        self.value.0.try_lock().ok()
    }
}

pub(crate) struct RwLock<T>(sync::RwLock<T>);

impl<T> RwLock<T> {
    pub fn new(value: T) -> Self {
        Self(sync::RwLock::new(value))
    }

    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A value that one thread can sleep on until another changes it.
#[derive(Default)]
pub(crate) struct Monitor<T> {
    state: Mutex<Watched<T>>,
    changed: sync::Condvar,
}

#[derive(Default)]
struct Watched<T> {
    value: T,
    /// Waking costs a system call even if nobody sleeps, so it is skipped then.
    has_sleeper: bool,
}

impl<T> Monitor<T> {
    pub fn look<R>(&self, look: impl FnOnce(&mut T) -> R) -> R {
        look(&mut self.state.lock().value)
    }

    /// As [`Monitor::look`], and wakes the sleeper.
    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state.value);
        let had_sleeper = std::mem::take(&mut state.has_sleeper);
        drop(state);
        if had_sleeper {
            self.changed.notify_one();
        }
        result
    }

    /// Sleeps until `is_done` or until `timeout` passes.
    pub fn wait(&self, timeout: Duration, mut is_done: impl FnMut(&mut T) -> bool) {
        drop(self.changed.wait_timeout_while(self.state.lock(), timeout, |state| {
            state.has_sleeper = !is_done(&mut state.value);
            state.has_sleeper
        }));
    }
}
