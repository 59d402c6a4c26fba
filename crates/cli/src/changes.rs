//! The command that prints the change feed.

use std::{
    fs::File,
    io::{self, ErrorKind, Write},
    panic::resume_unwind,
    thread,
};

use anyhow::{Context, Result};
use clap::Args;
use sessiondb::{FeedChange, FeedCursor};

use crate::{output, target::StoreArg};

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
        let mut out = output::standard_output()?;
        let is_file = out.metadata()?.is_file();
        // Asking for the next page moves a consumer's place, so its lines must be safe by then.
        let is_consumer = self.consumer.is_some();
        let (mut page, mut lines) = (pollster::block_on(feed.next_page())?, Vec::new());
        loop {
            let is_end = page.is_empty();
            let syncs = is_file && (is_consumer || is_end);
            let print = || print_page(page, &mut lines, &mut out, syncs);
            let (printed, next) = if is_consumer || feed.has_caught_up() {
                (print(), None)
            } else {
                thread::scope(|scope| {
                    let printing = scope.spawn(print);
                    let next = pollster::block_on(feed.next_page());
                    (printing.join().unwrap_or_else(|panic| resume_unwind(panic)), Some(next))
                })
            };
            match printed {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
                printed => printed.context("the changes cannot be written out")?,
            }
            if is_end {
                return Ok(());
            }
            page = next.unwrap_or_else(|| pollster::block_on(feed.next_page()))?;
        }
    }
}

fn print_page(
    page: Vec<FeedChange>,
    lines: &mut Vec<u8>,
    out: &mut File,
    syncs: bool,
) -> io::Result<()> {
    lines.clear();
    for change in page {
        change.write_json(lines);
        lines.push(b'\n');
    }
    out.write_all(lines)?;
    if syncs { out.sync_data() } else { Ok(()) }
}
