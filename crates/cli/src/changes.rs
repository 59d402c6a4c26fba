//! The command that prints the change feed.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use clap::Args;
use sessiondb::FeedCursor;

use crate::{output, target::StoreArg};

const NOT_WRITTEN: &str = "the changes cannot be written out";

/// Print each change of the store as a line of JSON, with its cursor
///
/// Each change comes once, and those of one session come in their order. To go on later, give the
/// last line's cursor to --after, or let the store keep it with --consumer.
#[derive(Args)]
pub struct Changes {
    #[command(flatten)]
    store: StoreArg,

    /// Only this app
    #[arg(long)]
    app: Option<String>,

    /// Go on after this cursor [default: the consumer's place, or else the beginning]
    #[arg(long, value_name = "CURSOR")]
    after: Option<FeedCursor>,

    /// Keep the place in the store under this name, and go on from there
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,

    /// Wait for new changes at the end, until interrupted
    #[arg(long, short = 'f')]
    follow: bool,

    /// Print nothing, and forget the consumer, so that it starts from the beginning
    #[arg(long, requires = "consumer", conflicts_with_all = ["after", "follow"])]
    forget: bool,
}

impl Changes {
    pub fn run(self) -> Result<()> {
        let (store, app) = (self.store.open_to_read()?, self.app.as_deref());
        if let Some(consumer) = self.consumer.as_deref().filter(|_| self.forget) {
            return Ok(store.forget_consumer(app, consumer).wait()?);
        }
        let feed = store.changes().app(app).after(self.after).consumer(self.consumer.as_deref());
        let mut feed = if self.follow { feed.follow() } else { feed };
        let (mut out, mut lines) = (output::standard_output()?, Vec::new());
        let is_file = out.metadata()?.is_file();
        loop {
            let page = pollster::block_on(feed.next_page())?;
            lines.clear();
            for change in &page {
                change.write_json(&mut lines);
                lines.push(b'\n');
            }
            match out.write_all(&lines) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
                written => written.context(NOT_WRITTEN)?,
            }
            // Asking for the next page moves a consumer's place, so the lines must be safe by then.
            if is_file && (self.consumer.is_some() || page.is_empty()) {
                out.sync_data().context(NOT_WRITTEN)?;
            }
            if page.is_empty() {
                return Ok(());
            }
        }
    }
}
