//! Reads JSON files: one session, an array of them, or one a line.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use sessiondb::adk;

use super::Sink;

fn open(path: &Path, bar: &ProgressBar) -> Result<impl BufRead> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        bar.set_length(file.metadata()?.len());
        Box::new(file)
    };
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    let decoded = decoder.utf8_passthru(true).strip_bom(true).build(bar.wrap_read(source));
    Ok(BufReader::with_capacity(256 << 10, decoded))
}

pub fn read_all(path: &Path) -> Result<String> {
    Ok(io::read_to_string(open(path, &ProgressBar::hidden())?)?)
}

/// Holds one document at a time. The next begins at a line that opens an object straight after
/// one has closed, which cannot happen inside any JSON value.
pub fn read(path: &Path, bar: &ProgressBar, sink: Sink<'_>) -> Result<()> {
    let mut reader = open(path, bar)?;
    let (mut text, mut first_line) = (String::new(), 1);
    for line in 1.. {
        let start = text.len();
        let is_end = reader
            .read_line(&mut text)
            .with_context(|| format!("line {line} is not UTF-8 or UTF-16 text"))?
            == 0;
        let (done, next) = text.split_at(start);
        if is_end || (next.trim_start().starts_with('{') && done.trim_end().ends_with('}')) {
            ensure!(!done.trim().is_empty(), "it is empty");
            for document in adk::parse_documents(done) {
                sink(Box::new(move || {
                    document.with_context(|| format!("from line {first_line}"))
                }))?;
            }
            text.drain(..start);
            first_line = line;
        }
        if is_end {
            break;
        }
    }
    Ok(())
}
