//! Opens up a store's files, for checks that nothing of something is left in them.

const CHUNK_HEADER_BYTES: usize = 12;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// A file's bytes, and what each compressed part of it holds, whether or not the store refers to that.
pub fn file_contents(name: &str, bytes: &[u8]) -> Vec<Vec<u8>> {
    let frames = memchr::memmem::find_iter(bytes, &ZSTD_MAGIC).filter_map(|start| {
        let body = chunk_at(bytes, start.checked_sub(CHUNK_HEADER_BYTES)?)?;
        let plain_bytes = zstd::zstd_safe::get_frame_content_size(body).ok()??;
        zstd::bulk::decompress(body, plain_bytes as usize).ok()
    });
    // Nothing marks the start of a page but the checksum of its chunk's header.
    let page_offsets = 0..if name.starts_with("catalog") { bytes.len() } else { 0 };
    let pages = page_offsets.filter_map(|offset| {
        lz4_flex::block::decompress_size_prepended(chunk_at(bytes, offset)?).ok()
    });
    frames.chain(pages).chain([bytes.to_vec()]).collect()
}

/// The body of the chunk at `offset`, if an intact one starts there.
fn chunk_at(bytes: &[u8], offset: usize) -> Option<&[u8]> {
    let (header, rest) = bytes[offset..].split_first_chunk::<CHUNK_HEADER_BYTES>()?;
    let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
    let body = rest.get(..word(0) as usize).filter(|body| !body.is_empty())?;
    (crc32fast::hash(&header[..8]) == word(2) && crc32fast::hash(body) == word(1)).then_some(body)
}
