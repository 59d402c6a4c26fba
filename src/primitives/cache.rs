//! A cache that is bounded in bytes.

use std::hash::Hash;

use hashbrown::HashMap;

/// The memory that a cached value holds.
pub(crate) trait Weigh {
    fn weight_bytes(&self) -> usize;
}

/// Keeps two generations, and drops the older when the younger has taken half of the budget.
///
/// Nothing is evicted outside [`Cache::trim`], so the owner decides when a value may vanish.
pub(crate) struct Cache<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
    young_bytes: usize,
    budget_bytes: usize,
}

impl<K: Hash + Eq + Copy, V: Weigh> Cache<K, V> {
    pub fn new(budget_bytes: usize) -> Self {
        Self { young: HashMap::new(), old: HashMap::new(), young_bytes: 0, budget_bytes }
    }

    /// Calls `visit` on the value for `key`, if there is one. The value may change its weight.
    pub fn with<T>(&mut self, key: K, visit: impl FnOnce(&mut V) -> T) -> Option<T> {
        let Some(value) = self.young.get_mut(&key) else {
            let mut value = self.old.remove(&key)?;
            let result = visit(&mut value);
            self.insert(key, value);
            return Some(result);
        };
        self.young_bytes -= value.weight_bytes();
        let result = visit(value);
        self.young_bytes += value.weight_bytes();
        Some(result)
    }

    /// As [`Cache::with`], for a value that does not change.
    pub fn get(&mut self, key: K) -> Option<V>
    where
        V: Clone,
    {
        self.young.get(&key).cloned().or_else(|| self.with(key, |value| value.clone()))
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.remove(key);
        self.young_bytes += value.weight_bytes();
        self.young.insert(key, value);
    }

    pub fn remove(&mut self, key: K) {
        self.old.remove(&key);
        self.young_bytes -= self.young.remove(&key).map_or(0, |value| value.weight_bytes());
    }

    /// Returns what it has evicted, so that the caller chooses when that is freed.
    pub fn trim(&mut self) -> HashMap<K, V> {
        if self.young_bytes <= self.budget_bytes / 2 {
            return HashMap::new();
        }
        self.young_bytes = 0;
        std::mem::replace(&mut self.old, std::mem::take(&mut self.young))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Weigh for usize {
        fn weight_bytes(&self) -> usize {
            *self
        }
    }

    #[test]
    fn a_value_in_use_outlives_the_idle_ones() {
        let mut cache = Cache::<u32, usize>::new(100);
        for key in 0..100 {
            cache.insert(key, 10);
            assert!(cache.with(0, |_| ()).is_some());
            cache.trim();
            assert!(cache.young.len() + cache.old.len() <= 11);
        }
        assert!(cache.with(1, |_| ()).is_none());
    }
}
