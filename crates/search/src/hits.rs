//! Finds, ranks and loads the hits of a search.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use sessiondb::{Error, Hit, Hits, Result, Store, Timestamp, limits, op::Search};
use sessiondb_conversation::Reader;
use tantivy::{
    DocAddress, Score, Searcher, Term,
    columnar::MonotonicallyMappableToU64,
    query::{
        AllQuery, BooleanQuery, ConstScoreQuery, EnableScoring, PhraseQuery, Query, TermQuery,
    },
    schema::IndexRecordOption,
};

use crate::{
    failure::Failure,
    fields::{Fields, Found, TIME, has_name},
    parallel::load_first,
    query::{Phrase, phrases_of},
    snippet::snippet,
    text::searched_text,
};

const USUAL_PAGE_HITS: usize = 20;
/// A page ends once its events are this large.
const PAGE_BYTES: usize = 16 << 20;

/// How many hits a page has at most.
pub(crate) fn page_size(search: &Search) -> Result<usize> {
    let size = search.limit.unwrap_or(USUAL_PAGE_HITS);
    if !(1..=limits::HITS).contains(&size) {
        return Err(Error::InvalidInput(format!(
            "a page has from 1 to {} hits, not {size}",
            limits::HITS
        )));
    }
    Ok(size)
}

/// The index at one moment.
#[derive(Clone)]
pub(crate) struct IndexView {
    pub searcher: Searcher,
    pub fields: Fields,
}

/// The greater is the better hit. Of two that match equally well, that is the later.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ranked {
    /// These two sort as the numbers do that they stand for.
    score_bits: u32,
    time_bits: u64,
    address: DocAddress,
}

impl IndexView {
    pub fn search(&self, store: &Store, search: &Search) -> Result<Hits, Failure> {
        let phrases = phrases_of(&search.words);
        if phrases.is_empty() && !search.words.trim().is_empty() {
            return Ok(Hits::default());
        }
        let page_end = search.offset.saturating_add(page_size(search)?);
        let best = self.best(&*self.query(&phrases, search), search, page_end.saturating_add(1))?;
        let of_page = best.get(search.offset..page_end.min(best.len())).unwrap_or_default();
        let size_bytes = AtomicUsize::new(0);
        let load_hit = |address: &DocAddress| -> Result<Option<Hit>, Failure> {
            let found = self.fields.found(&self.searcher.doc(*address)?);
            let found = found.ok_or_else(|| Failure::Index("an entry lacks a field".into()))?;
            let hit = load(store, found, &phrases)?;
            size_bytes.fetch_add(hit.as_ref().map_or(0, |hit| hit.event.size_bytes()), Relaxed);
            Ok(hit)
        };
        let hits = load_first(of_page, load_hit, || size_bytes.load(Relaxed) >= PAGE_BYTES);
        let next = Some(search.offset + hits.len()).filter(|next| *next < best.len());
        let hits = hits.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
        Ok(Hits { hits, next })
    }

    fn query(&self, phrases: &[Phrase], search: &Search) -> Box<dyn Query> {
        let Fields { words, app, user, author, tool, .. } = self.fields;
        let term = |word| Term::from_field_text(words, word);
        let of_words = phrases.iter().map(|Phrase(phrase)| -> Box<dyn Query> {
            match &phrase[..] {
                [(_, word)] => Box::new(TermQuery::new(term(word), IndexRecordOption::WithFreqs)),
                _ => Box::new(PhraseQuery::new_with_offset(
                    phrase.iter().map(|(distance, word)| (*distance, term(word))).collect(),
                )),
            }
        });
        let filters = [
            (app, &search.app),
            (user, &search.user),
            (author, &search.author),
            (tool, &search.tool),
        ];
        let of_filters =
            filters.into_iter().filter_map(|(field, name)| -> Option<Box<dyn Query>> {
                Some(Box::new(ConstScoreQuery::new(has_name(field, name.as_ref()?), 0.0)))
            });
        let mut clauses: Vec<_> = of_words.chain(of_filters).collect();
        match clauses.len() {
            0 => Box::new(AllQuery),
            1 => clauses.remove(0),
            _ => Box::new(BooleanQuery::intersection(clauses)),
        }
    }

    /// The `count` best matches that are within the search's times, the best first.
    fn best(
        &self,
        query: &dyn Query,
        search: &Search,
        count: usize,
    ) -> Result<Vec<DocAddress>, Failure> {
        let seconds =
            |time: Option<Timestamp>, unbounded| time.map_or(unbounded, Timestamp::seconds);
        let times = seconds(search.since, f64::MIN)..=seconds(search.until, f64::MAX);
        let weight = query.weight(EnableScoring::enabled_from_searcher(&self.searcher))?;
        let mut best = BinaryHeap::new();
        // Tantivy passes over the matches whose scores are no higher than this.
        let mut threshold = Score::MIN;
        for (number, segment) in (0..).zip(self.searcher.segment_readers()) {
            let time_column = segment.fast_fields().f64(TIME)?;
            weight.for_each_pruning(threshold, segment, &mut |document, score| {
                if !segment.is_deleted(document)
                    && let Some(time) =
                        time_column.first(document).filter(|time| times.contains(time))
                {
                    let address = DocAddress::new(number, document);
                    let ranked = Reverse(Ranked {
                        score_bits: score.to_bits(),
                        time_bits: time.to_u64(),
                        address,
                    });
                    if best.len() < count {
                        best.push(ranked);
                    } else if let Some(mut worst) = best.peek_mut().filter(|worst| ranked < **worst)
                    {
                        *worst = ranked;
                    }
                    if let Some(Reverse(worst)) = best.peek().filter(|_| best.len() == count) {
                        threshold = Score::from_bits(worst.score_bits).next_down();
                    }
                }
                threshold
            })?;
        }
        Ok(best.into_sorted_vec().into_iter().map(|Reverse(ranked)| ranked.address).collect())
    }
}

/// `None` if the event has been removed while the search ran.
fn load(store: &Store, found: Found, phrases: &[Phrase]) -> Result<Option<Hit>> {
    let Found { key, incarnation, position, author, text } = found;
    let session = store.get(&key).after(position - 1).first(1).wait()?;
    let same = session.filter(|session| session.version.incarnation == incarnation);
    let event = same.and_then(|mut session| session.events.pop());
    Ok(event.filter(|event| event.position() == position).map(|event| {
        let text = text.unwrap_or_else(|| {
            Reader::default().read(std::slice::from_ref(&event)).iter().map(searched_text).collect()
        });
        Hit { key, event, author, snippet: snippet(&text, phrases) }
    }))
}
