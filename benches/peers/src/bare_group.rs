//! Group commit with no store: a thread that writes and syncs whatever bytes its writers have queued.
//!
//! It decides nothing, computes no checksum and keeps nothing in memory. So it shows what the disk and
//! the waking of threads cost by themselves.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    path::Path,
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::Result;
use sessiondb_workload::{Load, on_threads};
use tokio::sync::oneshot;

/// The log is written round and round in a file of this size. A burst of 64 writers fills a part of it.
const LARGE_FILE_BYTES: u64 = 512 << 20;
const SMALL_FILE_BYTES: u64 = 8 << 20;
/// How long a group waits for a writer that is still missing.
const LONGEST_GAP: Duration = Duration::from_micros(100);

/// Tells a writer that its bytes are durable.
type Acknowledgement = oneshot::Sender<()>;

/// Returns the appends a second of the writers that `load` describes.
pub fn run(dir: &Path, load: &Load) -> Result<f64> {
    let file = new_log(dir, load.writers)?;
    let (queue, queued) = mpsc::channel();
    std::thread::scope(|scope| {
        let committer = scope.spawn(move || commit_all(&file, &queued, load));
        let rate =
            if load.is_blocking { from_threads(queue, load) } else { from_tasks(queue, load) };
        committer.join().expect("the committer does not panic")?;
        rate
    })
}

/// As in sessiondb, small groups go to blocks that were written before, and large ones to new blocks.
fn new_log(dir: &Path, writer_count: usize) -> Result<File> {
    let file = File::create_new(dir.join("log"))?;
    if writer_count == 1 {
        let mut offsets = (0..SMALL_FILE_BYTES).step_by(4096);
        offsets.try_for_each(|offset| file.write_all_at(&[0; 4096], offset))?;
    } else {
        rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, LARGE_FILE_BYTES)?;
    }
    file.sync_all()?;
    Ok(file)
}

fn commit_all(file: &File, queued: &mpsc::Receiver<Acknowledgement>, load: &Load) -> Result<()> {
    let bytes = vec![1; load.writers * load.event_bytes];
    let (mut offset, last_offset) = (0, file.metadata()?.len() - bytes.len() as u64);
    while let Ok(first) = queued.recv() {
        let (mut group, mut last_arrival) = (vec![first], Instant::now());
        while group.len() < load.writers && last_arrival.elapsed() < LONGEST_GAP {
            match queued.try_recv() {
                Ok(next) => {
                    group.push(next);
                    last_arrival = Instant::now();
                }
                Err(_) => std::thread::yield_now(),
            }
        }
        let size_bytes = group.len() * load.event_bytes;
        file.write_all_at(&bytes[..size_bytes], offset)?;
        file.sync_data()?;
        offset = (offset + size_bytes as u64) % last_offset;
        group.into_iter().for_each(|writer| _ = writer.send(()));
    }
    Ok(())
}

fn from_threads(queue: mpsc::Sender<Acknowledgement>, load: &Load) -> Result<f64> {
    let append = |_| -> Result<()> { Ok(enqueue(&queue)?.blocking_recv()?) };
    Ok(on_threads(load.duration, vec![append; load.writers])?.per_second)
}

fn from_tasks(queue: mpsc::Sender<Acknowledgement>, load: &Load) -> Result<f64> {
    let runtime = tokio::runtime::Builder::new_multi_thread().build()?;
    let (start, duration) = (Instant::now(), load.duration);
    let write = |queue: mpsc::Sender<_>| async move {
        let mut count = 0;
        while start.elapsed() < duration {
            enqueue(&queue)?.await?;
            count += 1;
        }
        anyhow::Ok(count)
    };
    let tasks: Vec<_> = (0..load.writers).map(|_| runtime.spawn(write(queue.clone()))).collect();
    let count = tasks.into_iter().map(|task| runtime.block_on(task)?).sum::<Result<usize>>()?;
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

fn enqueue(queue: &mpsc::Sender<Acknowledgement>) -> Result<oneshot::Receiver<()>> {
    let (acknowledgement, acknowledged) = oneshot::channel();
    queue.send(acknowledgement)?;
    Ok(acknowledged)
}
