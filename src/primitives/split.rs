//! Splits a slice by the size of its items.

/// Splits `items` into runs of at most `limit_bytes`, or of one larger item.
pub(crate) fn split_by_size<T>(
    items: &[T],
    limit_bytes: usize,
    size_bytes: impl Fn(&T) -> usize,
) -> impl Iterator<Item = &[T]> {
    let mut run_bytes = items.first().map_or(0, &size_bytes);
    items.chunk_by(move |_, next| {
        let fits = run_bytes + size_bytes(next) <= limit_bytes;
        if !fits {
            run_bytes = 0;
        }
        run_bytes += size_bytes(next);
        fits
    })
}
