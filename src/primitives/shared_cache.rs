//! A cache that several threads fill with what they read.

use std::{hash::Hash, sync::Arc};

use bytes::Bytes;

use super::{Cache, Mutex, Weigh};

/// Its clones share one cache, which is bounded in bytes.
pub(crate) struct SharedCache<K, V>(Arc<Mutex<Cache<K, V>>>);

impl<K: Hash + Eq + Copy, V: Weigh + Clone> SharedCache<K, V> {
    pub fn new(budget_bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Cache::new(budget_bytes))))
    }

    /// The value for `key`. If it has to be read, no lock is held meanwhile.
    pub fn get_or_read<E>(&self, key: K, read: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        if let Some(value) = self.0.lock().get(key) {
            return Ok(value);
        }
        let (value, mut cache) = (read()?, self.0.lock());
        let evicted = cache.trim();
        cache.insert(key, value.clone());
        // Freeing a whole generation takes a while, so nobody waits for it.
        drop(cache);
        drop(evicted);
        Ok(value)
    }
}

impl<K, V> Clone for SharedCache<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl Weigh for Bytes {
    fn weight_bytes(&self) -> usize {
        self.len() + 64
    }
}

impl<T> Weigh for Arc<[T]> {
    fn weight_bytes(&self) -> usize {
        size_of_val::<[T]>(self) + 64
    }
}
