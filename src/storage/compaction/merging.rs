//! Decides when small things of one kind are merged: extents, packs, or files of pages.

/// They are merged once the result would be this many times the largest of them. So each byte moves
/// a few times at most, and there are never many of them.
const FAN_IN: u64 = 4;

/// How many of the things with these sizes, from the first on, to merge with what comes in.
pub(super) fn merged_count(sizes: impl Iterator<Item = u64>, incoming_size: u64) -> usize {
    let (mut count, mut total_size) = (0, incoming_size);
    for (index, size) in sizes.enumerate() {
        total_size = total_size.saturating_add(size);
        if total_size >= size.saturating_mul(FAN_IN) {
            count = index + 1;
        }
    }
    count
}
