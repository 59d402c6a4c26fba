//! Reads JSON files: one session, an array of them, or one a line.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use sessiondb::{
    Session,
    adk::{self, Document},
};

use super::{Sink, kind};

fn open(path: &Path, bar: &ProgressBar) -> Result<Box<dyn Read>> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    }
    kind::check_not_directory(path)?;
    let file = File::open(path)?;
    bar.set_length(file.metadata()?.len());
    Ok(Box::new(file))
}

fn decoded(source: impl Read) -> impl BufRead {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    BufReader::with_capacity(256 << 10, decoder.utf8_passthru(true).strip_bom(true).build(source))
}

pub fn read_all(path: &Path) -> Result<String> {
    Ok(io::read_to_string(decoded(open(path, &ProgressBar::hidden())?))?)
}

/// Reads a file that has one session and nothing else.
pub fn read_session(path: &Path) -> Result<Session> {
    let mut found = None;
    read(path, &ProgressBar::hidden(), &mut |parse| {
        let Document::Session(session) = parse()? else {
            bail!("it has shared state with no session, which only `sessiondb import` reads")
        };
        ensure!(
            found.replace(session).is_none(),
            "it has more than one session; `sessiondb import --overwrite` puts back several"
        );
        Ok(())
    })?;
    found.context("it has no session")
}

/// Holds one document at a time. The next begins at a line that opens an object straight after
/// one has closed, which cannot happen inside any JSON value.
pub fn read(path: &Path, bar: &ProgressBar, sink: Sink<'_>) -> Result<()> {
    let mut source = bar.wrap_read(open(path, bar)?);
    let head = kind::read_head(&mut source)?;
    kind::check_text(path, &head)?;
    let mut reader = decoded(head.chain(source));
    let (mut text, mut first_line) = (String::new(), 1);
    for line in 1.. {
        let start = text.len();
        let is_end = match reader.read_line(&mut text) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                bail!("line {line} is not UTF-8 or UTF-16 text")
            }
            size_bytes => size_bytes? == 0,
        };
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
