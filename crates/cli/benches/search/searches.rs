//! Building the index and searching it, beside FTS5.

use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use sessiondb::{Event, op::Search};
use sessiondb_conversation::Reader;
use sessiondb_search::searched_text;

use crate::{corpus, fts5::Fts5, quantile, sample, timed};

const BUILDING: &str = "Building the index";
const QUERY_COUNT: usize = 300;

type WordsOfSession = fn(&mut Rng, usize) -> String;

pub fn compare(dir: &Path, fts5_path: &Path, session_count: usize) -> Result<()> {
    // FTS5 is handed the text, while sessiondb has to read it from its events.
    let texts = (0..session_count).flat_map(|session| {
        let entries = Reader::default().read(&corpus::events(session));
        (1..)
            .zip(entries)
            .map(move |(position, entry)| (corpus::key(session), position, searched_text(&entry)))
    });
    let (texts, mut fts5) = (Vec::from_iter(texts), Fts5::create(fts5_path)?);
    sample(BUILDING, "seconds", "SQLite FTS5", timed(|| fts5.add(&texts))?.1);
    sample(BUILDING, "MB on disk", "SQLite FTS5", fts5_path.metadata()?.len() as f64 / 1e6);
    drop(texts);
    sample(BUILDING, "seconds more to optimize", "SQLite FTS5", timed(|| fts5.optimize())?.1);

    // Closing waits for the index to be merged and saved.
    let search_once = || {
        let store = sessiondb_net::open(dir)?;
        store.search("anything").wait()?;
        Ok(store.close().wait()?)
    };
    sample(BUILDING, "seconds", "sessiondb", timed(search_once)?.1);
    sample(
        BUILDING,
        "seconds for a new process's first search",
        "sessiondb",
        timed(search_once)?.1,
    );
    let store = sessiondb_net::open(dir)?;
    sample(BUILDING, "MB on disk", "sessiondb", store.stats().wait()?.search_bytes as f64 / 1e6);
    store.search("anything").wait()?;

    let rng = &mut Rng::with_seed(1);
    let kinds: [(_, WordsOfSession); 2] = [
        ("words and phrases", some_words),
        ("an order number", |_, session| corpus::order_number(session)),
    ];
    for (kind, words) in kinds {
        for (scope, is_of_user) in [("within one user", true), ("across an app", false)] {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            while ours.len() < QUERY_COUNT {
                let session = rng.usize(..session_count);
                let (key, mut search) = (corpus::key(session), Search::new(&words(rng, session)));
                (search.app, search.user) =
                    (Some(key.app().into()), is_of_user.then(|| key.user().into()));
                let (our_count, our_seconds) =
                    timed(|| Ok(store.call(search.clone()).wait()?.hits.len()))?;
                let (their_count, their_seconds) = timed(|| fts5.search(&search))?;
                // Only sessiondb finds a Chinese word inside another.
                ensure!(
                    our_count == their_count || !search.words.is_ascii(),
                    "the hits differ for {search:?}"
                );
                ours.push(our_seconds * 1e3);
                theirs.push(their_seconds * 1e3);
            }
            for (label, share) in [("median", 0.5), ("p99", 0.99)] {
                let row = format!("{kind}, {scope}, {label}");
                sample("Searching, ms", &row, "sessiondb", quantile(&mut ours, share));
                sample("Searching, ms", &row, "SQLite FTS5", quantile(&mut theirs, share));
            }
        }
    }
    Ok(())
}

/// One word, two words or a phrase from a message of the session. People search for the rarer words,
/// which here are the longer ones, so each is the longest of four.
fn some_words(rng: &mut Rng, session: usize) -> String {
    let texts: Vec<_> = corpus::events(session)
        .iter()
        .filter_map(Event::text)
        .filter(|text| text.len() > 40)
        .collect();
    let words: Vec<_> =
        texts[rng.usize(..texts.len())].split([' ', '.']).filter(|word| !word.is_empty()).collect();
    let choice = rng.u8(..10);
    let mut rare_place = || {
        (0..4).map(|_| rng.usize(..words.len() - 1)).max_by_key(|at| words[*at].len()).unwrap_or(0)
    };
    let (first, second) = (rare_place(), rare_place());
    match choice {
        0..5 => words[first].into(),
        5..8 => format!("{} {}", words[first], words[second]),
        _ => format!("\"{} {}\"", words[first], words[first + 1]),
    }
}
