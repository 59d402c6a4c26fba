//! What long replies hold on to while their readers take their time.
//!
//! A long reply keeps the files that it reads from open, and so their space in use. It may also have
//! data that has been erased since. So a purge ends every lease, and those readers ask again.

use std::sync::{Arc, Weak};

use crate::{Error, Result, primitives::Mutex};

/// What a lease keeps alive, until it is ended.
type Held = Mutex<Option<Arc<dyn Send + Sync>>>;

#[derive(Default)]
pub(super) struct Leases(Mutex<Vec<Weak<Held>>>);

/// A value that is kept until the last clone of this is dropped, or all leases are ended.
pub(super) struct Lease<T> {
    value: Weak<T>,
    _held: Arc<Held>,
}

impl Leases {
    pub fn add<T: Send + Sync + 'static>(&self, value: T) -> Lease<T> {
        let value = Arc::new(value);
        let weak = Arc::downgrade(&value);
        let held: Arc<Held> = Arc::new(Mutex::new(Some(value)));
        let mut leases = self.0.lock();
        if leases.len() == leases.capacity() {
            leases.retain(|lease| lease.strong_count() > 0);
        }
        leases.push(Arc::downgrade(&held));
        Lease { value: weak, _held: held }
    }

    pub fn is_any_held(&self) -> bool {
        self.0.lock().iter().any(|lease| lease.strong_count() > 0)
    }

    pub fn end_all(&self) {
        let leases = std::mem::take(&mut *self.0.lock());
        leases.iter().filter_map(Weak::upgrade).for_each(|held| drop(held.lock().take()));
    }
}

impl<T> Lease<T> {
    pub fn get(&self) -> Result<Arc<T>> {
        let ended =
            || Error::Unavailable("the store was purged or closed during this reply".into());
        self.value.upgrade().ok_or_else(ended)
    }
}

impl<T> Clone for Lease<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), _held: self._held.clone() }
    }
}
