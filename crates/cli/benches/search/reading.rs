//! Reading a whole store through the command, and lists by a value of state.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use sessiondb::Store;

use crate::{corpus::APP, sample, timed};

pub fn compare_feed_with_export(dir: &Path) -> Result<()> {
    let parquet = dir.with_extension("parquet");
    for _ in 0..3 {
        for name in ["export", "changes", "export --parquet"] {
            let mut command = Command::new(env!("CARGO_BIN_EXE_sessiondb"));
            let mut words = name.split(' ');
            command.args(words.next()).arg(dir).stdout(Stdio::null());
            if let Some(flag) = words.next() {
                command.arg(flag).arg(&parquet);
            }
            let (status, seconds) = timed(|| Ok(command.status()?))?;
            ensure!(status.success(), "{name} has failed");
            sample("Reading every event: seconds", &format!("sessiondb {name}"), "", seconds);
        }
    }
    Ok(())
}

pub fn time_lists(dir: &Path) -> Result<()> {
    let store = Store::open(dir)?;
    for (name, keys) in [("with no index", None), ("with the key indexed", Some("status"))] {
        store.set_indexed_keys(APP, keys).wait()?;
        store.compact().wait()?;
        for _ in 0..25 {
            let list = store.list(APP).with_state("status", "open").newest_first().limit(20);
            let seconds = timed(|| Ok(list.wait()?))?.1;
            sample("Listing 20 sessions by a value that 1 in 200 has: ms", name, "", seconds * 1e3);
        }
    }
    Ok(())
}
