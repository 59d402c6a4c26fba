//! How much memory, disk and writing a store has used.

use std::{fs, os::unix::fs::MetadataExt, path::Path, time::Instant};

use anyhow::{Context, Result};

/// The unit of `st_blocks`, on every file system.
const BLOCK_BYTES: u64 = 512;
/// The log's files are made ahead of need, so their size says little about the data.
const LOG_FILE_PREFIXES: [&str; 2] = ["segment-", "spare-"];

/// The anonymous memory of this process.
pub fn memory_megabytes() -> Result<f64> {
    Ok(process_number("status", "RssAnon:")? * 1024.0 / 1e6)
}

pub fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// The blocks that a store's files take. A hole in a file takes none.
pub struct DiskUse {
    pub megabytes: f64,
    pub megabytes_without_log: f64,
}

impl DiskUse {
    pub fn of(dir: &Path) -> Result<Self> {
        let mut total = Self { megabytes: 0.0, megabytes_without_log: 0.0 };
        for file in fs::read_dir(dir)? {
            let file = file?;
            let megabytes = (file.metadata()?.blocks() * BLOCK_BYTES) as f64 / 1e6;
            total.megabytes += megabytes;
            let name = file.file_name().to_string_lossy().into_owned();
            if !LOG_FILE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                total.megabytes_without_log += megabytes;
            }
        }
        Ok(total)
    }
}

/// What all threads of this process have written so far.
pub struct Written {
    /// The bytes that they gave to `write` and its like.
    pub megabytes: f64,
    /// The pages that they changed, which the kernel then sends to the disk.
    pub dirtied_megabytes: f64,
}

impl Written {
    pub fn so_far() -> Result<Self> {
        Ok(Self {
            megabytes: process_number("io", "wchar:")? / 1e6,
            dirtied_megabytes: process_number("io", "write_bytes:")? / 1e6,
        })
    }
}

/// The number after `label`, in one of the kernel's files about this process.
fn process_number(file: &str, label: &str) -> Result<f64> {
    let text = fs::read_to_string(format!("/proc/self/{file}"))?;
    let number = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(number.with_context(|| format!("/proc/self/{file} has no {label}"))?.parse()?)
}
