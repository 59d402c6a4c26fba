//! Changes one file of the golden store of format 1, mends its checksums, and uses the result.
//!
//! Mending takes the changes past the checksums, to the decoders. The store may then hold anything
//! or refuse anything, but it must not panic, hang or run out of memory.
//!
//! The input is edits of three bytes each: an offset, and the byte to put there.

use std::{ops::Range, time::Duration};

use sessiondb::{
    Event, Options, Point, SessionKey, Store, Timestamp,
    adk::{Case, session_json},
    disk::{Disk, MemoryDisk},
    testing::Sizes,
    transport::Reply,
};

macro_rules! golden {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!("../../tests/fixtures/format-1/", $name)))),*] };
}

const FILES: [(&str, &[u8]); 4] = golden!(
    "segment-0000000002.sdb",
    "pack-0000000001.sdb",
    "snapshot-0000000002.sdb",
    "segment-0000000003.sdb"
);
const PREAMBLE_BYTES: usize = 20;
pub(super) const FRAMES_OFFSET: usize = 512;

fn edit(bytes: &mut [u8], input: &[u8]) {
    for &[low, high, value] in input.as_chunks().0 {
        bytes[usize::from(u16::from_le_bytes([low, high])) % bytes.len()] = value;
    }
}

pub(super) fn word(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(bytes[at..].as_chunks().0[0]) as usize
}

fn mend(bytes: &mut [u8], at: usize, covered: Range<usize>) {
    let crc = crc32fast::hash(&bytes[covered]);
    bytes[at..at + 4].copy_from_slice(&crc.to_le_bytes());
}

/// Mends the checksums of the chunk at `at`, whose body has this size, and returns where it ends.
pub(super) fn mend_chunk(bytes: &mut [u8], at: usize, size_bytes: usize) -> usize {
    mend(bytes, at + 4, at + 12..at + 12 + size_bytes);
    mend(bytes, at + 8, at..at + 8);
    at + 12 + size_bytes
}

/// As [`mend_chunk`], for a frame.
pub(super) fn mend_frame(bytes: &mut [u8], at: usize, size_bytes: usize) -> usize {
    mend(bytes, at + 24, at + 33..at + 33 + size_bytes);
    mend(bytes, at + 29, at..at + 29);
    at + 33 + size_bytes
}

/// Changes a segment's head and its frames.
pub fn segments(input: &[u8]) {
    let (original, mut bytes, mut at) = (FILES[0].1, FILES[0].1.to_vec(), FRAMES_OFFSET);
    edit(&mut bytes, input);
    mend_chunk(&mut bytes, PREAMBLE_BYTES, word(original, PREAMBLE_BYTES));
    while at < original.len() {
        at = mend_frame(&mut bytes, at, word(original, at + 20));
    }
    // Without the next segment to confirm that it was synced, it is the tail of the log.
    with_file(0, &bytes, FILES.len() - input.len() % 2);
}

/// Changes a pack's rows, compressed entries and table.
pub fn packs(input: &[u8]) {
    let (original, mut bytes, mut at) = (FILES[1].1, FILES[1].1.to_vec(), PREAMBLE_BYTES);
    edit(&mut bytes, input);
    while at < original.len() {
        at = mend_chunk(&mut bytes, at, word(original, at));
    }
    with_file(1, &bytes, FILES.len());
}

/// Changes a snapshot's head, and its lines before they are compressed.
pub fn snapshots(input: &[u8]) {
    let original = FILES[2].1;
    let head = PREAMBLE_BYTES + 12..PREAMBLE_BYTES + 12 + word(original, PREAMBLE_BYTES);
    let mut plain =
        [&original[head.clone()], &zstd::decode_all(&original[head.end + 12..]).unwrap()].concat();
    edit(&mut plain, input);
    let mut bytes = original[..PREAMBLE_BYTES].to_vec();
    for body in [&plain[..head.len()], &zstd::bulk::compress(&plain[head.len()..], 1).unwrap()] {
        let at = bytes.len();
        bytes.extend([&(body.len() as u32).to_le_bytes()[..], &[0; 8], body].concat());
        mend_chunk(&mut bytes, at, body.len());
    }
    with_file(2, &bytes, FILES.len());
}

fn with_file(index: usize, changed: &[u8], file_count: usize) {
    let mut files: [(&str, &[u8]); _] = FILES;
    files[index].1 = changed;
    use_files(files.into_iter().take(file_count));
}

/// Repairs a store with these files, and opens and uses it. Any call may fail.
pub(super) fn use_files<'a>(files: impl Iterator<Item = (&'a str, &'a [u8])>) {
    let disk = MemoryDisk::default();
    files.for_each(|(name, bytes)| disk.create(name).unwrap().write_at(0, bytes).unwrap());
    let _ = sessiondb::repair_on(disk.clone(), MemoryDisk::default());
    let sizes = Sizes { page_bytes: 300, large_value_bytes: 200, ..Sizes::default() };
    let now = Timestamp::from_nanos(1_800_000_000_000_000_000);
    let options = Options::new().sizes(sizes).clock(move || now);
    let Ok((store, driver)) = options.open_driven(disk) else { return };
    let _ = store.verify().wait();
    for app in store.apps().wait().unwrap_or_default() {
        let _ = store.list(&app).newest_first().wait();
        for user in store.users(&app).wait().unwrap_or_default() {
            let sessions = store.list(&app).user(&user).wait().map(|page| page.sessions);
            sessions.iter().flatten().for_each(|session| use_session(&store, &session.key));
        }
    }
    // The golden stores have receipts with these ids.
    for request_id in [b'p', b'a', b'c', 101, 102, 103] {
        let _ = store.erase_user("app", "erased").request_id(request_id.into()).wait();
    }
    let _ = store.compact().wait();
    let _ = store.set_default_ttl(Duration::from_nanos(1)).wait().and_then(|()| driver.expire());
    let _ = store.erase_user("app", "user").wait();
    let _ = store.purge().wait();
}

fn use_session(store: &Store, key: &SessionKey) {
    if let Ok(Some(session)) = store.get(key).wait() {
        session_json(&session, Case::Camel);
        Reply::Get(Some(session)).write_json(&mut Vec::new());
    }
    let _ = store.find(key.id()).wait();
    let _ = store.get(key).at(Point::Start).wait();
    let _ = store.fork(key, "another").wait();
    let _ = store.pop(key).wait();
    let _ = store.append(key, Event::user("").with_id("new")).wait();
}
