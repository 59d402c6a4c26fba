//! Shares the loading of a page of hits among a few threads, since each hit may need a block unpacked.

use std::{
    num::NonZero,
    panic::resume_unwind,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

/// A thread is worth starting for so many items.
const ITEMS_PER_THREAD: usize = 3;
static MOST_THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(4));

/// The results of `load` for the first items, in order. It begins no item once `has_enough`.
pub(crate) fn load_first<T: Sync, R: Send>(
    items: &[T],
    load: impl Fn(&T) -> R + Sync,
    has_enough: impl Fn() -> bool + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut results = Vec::new();
        while !has_enough() {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { break };
            results.push((index, load(item)));
        }
        results
    };
    let mut results = thread::scope(|scope| {
        // If a thread cannot start, the others do its share.
        let helpers: Vec<_> = (1..MOST_THREADS.min(items.len() / ITEMS_PER_THREAD))
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
            .collect();
        let mut results = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
