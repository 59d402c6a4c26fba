//! The table of events that `export --parquet` writes.

mod columns;
mod events;

pub use events::write_events;
