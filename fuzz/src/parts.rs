//! Changes the frames and chunks of a golden store as they are before compression, and uses the result.
//!
//! That reaches the parsers of manifests, pages, keys, rows, slots, large entries, lists of pieces and
//! receipts. Each part keeps its size, so that what refers to it, and to the parts after it, holds.
//!
//! The first byte of the input chooses the store. The rest is edits of six bytes each: a file, a part
//! of it, an offset in that, and the byte to put there.

use std::{collections::BTreeMap, fs, ops::Range, path::Path, sync::LazyLock};

use super::tamper::{FRAMES_OFFSET, mend_chunk, mend_frame, use_files, word};

const CHUNK_HEADER_BYTES: usize = 12;
const FRAME_HEADER_BYTES: usize = 33;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

static STORES: LazyLock<[Golden; 2]> =
    LazyLock::new(|| ["format-2", "format-1-rich"].map(Golden::read));

struct Golden {
    files: BTreeMap<String, Vec<u8>>,
    /// Those of each file that has some.
    parts: Vec<Vec<Part>>,
}

struct Part {
    file: String,
    form: Form,
    body: Range<usize>,
    plain: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Frame,
    Chunk,
    CompressedChunk,
}

impl Golden {
    fn read(name: &str) -> Self {
        // This file is part of two packages, one inside the other.
        let mut roots = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
        let dir = roots.find_map(|root| fs::read_dir(root.join("tests/fixtures").join(name)).ok());
        let files = dir
            .unwrap()
            .map(Result::unwrap)
            .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()));
        let files: BTreeMap<_, _> = files.collect();
        let parts = files.iter().map(|(name, bytes)| parts_of(name, bytes));
        let parts = parts.filter(|parts| !parts.is_empty()).collect();
        Self { files, parts }
    }
}

/// Finds the parts of a file by the checksums of their headers.
fn parts_of(name: &str, bytes: &[u8]) -> Vec<Part> {
    let body_at = |at: usize, header_bytes: usize, size_offset: usize| {
        let (covered, crc) = bytes[at..].get(..header_bytes)?.split_at(header_bytes - 4);
        let start = at + header_bytes;
        let is_header = crc32fast::hash(covered).to_le_bytes() == crc;
        is_header.then(|| start..start + word(covered, size_offset))
    };
    let part_at = |at| {
        let is_log = name.starts_with("segment") && at >= FRAMES_OFFSET;
        let body = match is_log {
            true => body_at(at, FRAME_HEADER_BYTES, 20),
            false => body_at(at, CHUNK_HEADER_BYTES, 0),
        }?;
        let stored = bytes.get(body.clone())?;
        let (form, plain) = match stored.starts_with(&ZSTD_MAGIC) {
            _ if is_log => (Form::Frame, stored.to_vec()),
            true => (Form::CompressedChunk, zstd::decode_all(stored).unwrap()),
            // A page is changed as it is stored, since LZ4 has most of its bytes as they are.
            false => (Form::Chunk, stored.to_vec()),
        };
        (!plain.is_empty()).then(|| Part { file: name.into(), form, body, plain })
    };
    (0..bytes.len()).filter_map(part_at).collect()
}

/// Changes any parts of a store of format 2, or one time in four of format 1.
pub fn parts(input: &[u8]) {
    let Some((choice, edits)) = input.split_first() else { return };
    let golden = &STORES[usize::from(choice % 4 == 3)];
    let (mut files, mut changed) = (golden.files.clone(), BTreeMap::new());
    for &[file, part_low, part_high, low, high, value] in edits.as_chunks().0 {
        let parts = &golden.parts[usize::from(file) % golden.parts.len()];
        let part = &parts[usize::from(u16::from_le_bytes([part_low, part_high])) % parts.len()];
        let place = (&part.file, part.body.start);
        let (_, plain) = changed.entry(place).or_insert_with(|| (part, part.plain.clone()));
        plain[usize::from(u16::from_le_bytes([low, high])) % part.plain.len()] = value;
    }
    for (Part { file, form, body, .. }, plain) in changed.into_values() {
        let stored = match form {
            Form::CompressedChunk => compress_to_size(&plain, body.len()),
            Form::Frame | Form::Chunk => Some(plain),
        };
        let (Some(stored), Some(bytes)) = (stored, files.get_mut(file)) else { continue };
        bytes[body.clone()].copy_from_slice(&stored);
        match form {
            Form::Frame => mend_frame(bytes, body.start - FRAME_HEADER_BYTES, body.len()),
            _ => mend_chunk(bytes, body.start - CHUNK_HEADER_BYTES, body.len()),
        };
    }
    use_files(files.iter().map(|(name, bytes)| (&name[..], &bytes[..])));
}

/// A zstd frame of exactly this size. `None` if the bytes do not fit.
fn compress_to_size(plain: &[u8], size_bytes: usize) -> Option<Vec<u8>> {
    let mut frames = [1, 3, 9, 19].into_iter().map(|level| zstd::bulk::compress(plain, level));
    let mut frame =
        frames.find_map(|frame| frame.ok().filter(|frame| frame.len() <= size_bytes))?;
    // The padding is empty blocks of three bytes, and a dictionary id of zero in up to two.
    let (spare_bytes, descriptor) = (size_bytes - frame.len(), frame[4]);
    let id_bytes = spare_bytes % 3;
    let id_offset = if descriptor & 0x20 == 0 { 6 } else { 5 };
    let blocks_offset = id_offset + (1 << (descriptor >> 6));
    frame.splice(blocks_offset..blocks_offset, vec![0; spare_bytes - id_bytes]);
    frame.splice(id_offset..id_offset, vec![0; id_bytes]);
    frame[4] |= id_bytes as u8;
    assert_eq!(zstd::bulk::decompress(&frame, plain.len()).unwrap(), plain);
    Some(frame)
}
