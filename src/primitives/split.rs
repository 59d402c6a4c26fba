//! Splits slices: by the size of their items, or by their content.

use fastcdc::v2020::{AVERAGE_MIN, FastCDC};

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

/// Splits `bytes` into parts of about `average_bytes`, at places that their content picks. So a change
/// in one place leaves the other parts as they were.
pub(crate) fn split_by_content(bytes: &[u8], average_bytes: usize) -> impl Iterator<Item = &[u8]> {
    let average_bytes = average_bytes.next_power_of_two().clamp(AVERAGE_MIN, 1 << 20);
    let parts = FastCDC::new(bytes, average_bytes / 4, average_bytes, average_bytes * 4);
    parts.map(|part| &bytes[part.offset..][..part.length])
}
