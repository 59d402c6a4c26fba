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

use super::{Sink, file_kind};

/// The path that stands for standard input.
pub const STANDARD_INPUT: &str = "-";
const BUFFER_BYTES: usize = 256 << 10;

fn open(path: &Path, bar: &ProgressBar) -> Result<Box<dyn Read>> {
    if path == STANDARD_INPUT {
        return Ok(Box::new(io::stdin()));
    }
    file_kind::check_not_directory(path)?;
    let file = File::open(path)?;
    bar.set_length(file.metadata()?.len());
    Ok(Box::new(file))
}

/// Reads UTF-8, or UTF-16 that has a byte order mark, as UTF-8.
fn decoded(source: impl Read) -> impl BufRead {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    BufReader::with_capacity(
        BUFFER_BYTES,
        decoder.utf8_passthru(true).strip_bom(true).build(source),
    )
}

pub fn read_all(path: &Path) -> Result<String> {
    Ok(io::read_to_string(decoded(open(path, &ProgressBar::hidden())?))?)
}

/// Reads a file that has one session and nothing else.
pub fn read_session(path: &Path) -> Result<Session> {
    let mut found = None;
    read_documents(path, &ProgressBar::hidden(), &mut |parse| {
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

/// Reads a file piece by piece, so that a large export is never in memory as a whole.
///
/// A new piece begins at a line that starts with `{` if the text before it ends with `}`. That cannot
/// happen inside a JSON value, so no value is cut in two.
pub fn read_documents(path: &Path, bar: &ProgressBar, sink: Sink<'_>) -> Result<()> {
    let mut source = bar.wrap_read(open(path, bar)?);
    let head = file_kind::read_head(&mut source)?;
    file_kind::check_text(path, &head)?;
    let mut reader = decoded(head.chain(source));
    let mut text = String::new();
    let mut piece_line_number = 1;
    for line_number in 1.. {
        let piece_bytes = text.len();
        let is_end = match reader.read_line(&mut text) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                bail!("line {line_number} is not UTF-8 or UTF-16 text")
            }
            line_bytes => line_bytes? == 0,
        };
        let (piece, line) = text.split_at(piece_bytes);
        if is_end || (line.trim_start().starts_with('{') && piece.trim_end().ends_with('}')) {
            ensure!(!piece.trim().is_empty(), "it is empty");
            for document in adk::parse_documents(piece) {
                let location = move || format!("from line {piece_line_number}");
                sink(Box::new(move || document.with_context(location)))?;
            }
            text.drain(..piece_bytes);
            piece_line_number = line_number;
        }
        if is_end {
            break;
        }
    }
    Ok(())
}
