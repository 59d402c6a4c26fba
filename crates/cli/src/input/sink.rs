//! How a file's reader hands over the documents that it finds. A document is a saved session, or
//! some shared state with no session.

use anyhow::Result;
use sessiondb::adk::Document;

/// Returns a document, or the reason why it cannot be read. It is a function so that a reader can
/// leave the parsing to the thread that receives the document.
pub type ParseDocument = Box<dyn FnOnce() -> Result<Document> + Send>;

/// It is called for each document of a file, in order. If it fails, the reader stops.
pub type Sink<'a> = &'a mut dyn FnMut(ParseDocument) -> Result<()>;
