//! Keeps the index in step with the change feed.

use std::ops::Bound;

use sessiondb::{FeedAction, FeedChange, FeedCursor, Store};
use sessiondb_conversation::{FeedReader, event_of, runs_of};
use tantivy::{
    Index, IndexReader, IndexSettings, IndexWriter, ReloadPolicy, Term,
    indexer::{IndexWriterOptions, LogMergePolicy, NoMergePolicy},
    query::{BooleanQuery, RangeQuery},
};

use crate::{
    directory::IndexDirectory,
    failure::Failure,
    fields::{Fields, WORD_SPLITTER, has_name, has_term},
    hits::IndexView,
    words::WordSplitter,
};

/// So many of tantivy's threads build a new index. Later there is one, which leaves the writers more room.
const BUILDING_THREADS: usize = 2;
/// The memory in which each of them builds a segment.
const SEGMENT_MEMORY_BYTES: usize = 48 << 20;
/// A commit is due after events of this size. It bounds what waits for tantivy, and what a crash undoes.
const COMMIT_BYTES: usize = 96 << 20;
/// Segments of fewer entries than this count as equal in size. Each search may add a tiny one.
const SMALL_SEGMENT_ENTRIES: u32 = 200;
/// A segment is rewritten once so many of its entries are deleted.
const MOST_DELETED_SHARE: f32 = 0.3;

pub(crate) struct Writer {
    store: Store,
    fields: Fields,
    tantivy: IndexWriter,
    reader: IndexReader,
    conversations: FeedReader,
    /// The place in the feed up to which tantivy has been given the changes.
    cursor: Option<FeedCursor>,
    /// The size of the changes since the last commit. It is 0 only if they have done nothing to the index.
    uncommitted_bytes: usize,
    /// Whether the last commit has an older cursor.
    has_moved: bool,
}

/// How far [`Writer::catch_up`] has come.
pub(crate) enum Step {
    /// It has read so many more events.
    Read(usize),
    /// It has committed, and has more to read.
    Committed,
}

impl Writer {
    pub fn open(store: Store, directory: IndexDirectory) -> Result<Self, Failure> {
        let (fields, schema) = Fields::with_schema();
        let settings = IndexSettings {
            docstore_compress_dedicated_thread: false,
            docstore_blocksize: 4096,
            ..IndexSettings::default()
        };
        let mut index =
            Index::builder().schema(schema).settings(settings).open_or_create(directory)?;
        // An index that is opened again has lost the setting that is not saved.
        index.settings_mut().docstore_compress_dedicated_thread = false;
        index.tokenizers().register(WORD_SPLITTER, WordSplitter);
        let cursor = index.load_metas()?.payload.map(|cursor| cursor.parse()).transpose()?;
        Ok(Self {
            conversations: FeedReader::new(store.clone()),
            store,
            fields,
            tantivy: start_tantivy(&index, if cursor.is_none() { BUILDING_THREADS } else { 1 })?,
            reader: index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?,
            cursor,
            uncommitted_bytes: 0,
            has_moved: false,
        })
    }

    /// Whether it has read nothing of the feed yet.
    pub fn is_new(&self) -> bool {
        self.cursor.is_none()
    }

    pub fn view(&self) -> IndexView {
        IndexView { searcher: self.reader.searcher(), fields: self.fields }
    }

    /// Makes every write so far show in its views. `on_step` can stop it by failing.
    pub fn catch_up(
        &mut self,
        mut on_step: impl FnMut(Step) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut feed = self.store.changes().after(self.cursor.clone());
        loop {
            let page = pollster::block_on(feed.next_page())?;
            runs_of(&page).try_for_each(|run| self.apply(run))?;
            self.has_moved |= self.cursor.as_ref() != feed.cursor();
            self.cursor = feed.cursor().cloned();
            if page.is_empty() {
                return if self.uncommitted_bytes > 0 { self.commit() } else { Ok(()) };
            }
            on_step(Step::Read(page.iter().filter_map(event_of).count()))?;
            if self.uncommitted_bytes >= COMMIT_BYTES {
                self.commit()?;
                on_step(Step::Committed)?;
            }
        }
    }

    fn apply(&mut self, run: &[FeedChange]) -> Result<(), Failure> {
        let (fields, change) = (self.fields, &run[0]);
        let of_session = || has_term(Term::from_field_u64(fields.incarnation, change.incarnation));
        let new = self.conversations.read(run)?;
        let removed = match change.action {
            FeedAction::Delete | FeedAction::Expire => vec![of_session()],
            FeedAction::Append { .. } if new.replace_earlier => vec![of_session()],
            FeedAction::Rewind { position } => {
                let kept = Bound::Excluded(Term::from_field_u64(fields.position, position));
                vec![of_session(), Box::new(RangeQuery::new(kept, Bound::Unbounded))]
            }
            FeedAction::EraseUser => {
                vec![
                    has_name(fields.app, change.key.app()),
                    has_name(fields.user, change.key.user()),
                ]
            }
            _ => Vec::new(),
        };
        if !removed.is_empty() {
            self.tantivy.delete_query(Box::new(BooleanQuery::intersection(removed)))?;
            self.uncommitted_bytes += size_of::<FeedChange>();
        }
        let events = run.iter().filter_map(event_of);
        let keeps_text = events.clone().any(|event| event.is_binary());
        let documents =
            new.entries.iter().filter_map(|entry| fields.document(change, entry, keeps_text));
        let additions: Vec<_> = documents.map(tantivy::indexer::UserOperation::Add).collect();
        if !additions.is_empty() {
            self.tantivy.run(additions)?;
            self.uncommitted_bytes += events.map(|event| event.size_bytes()).sum::<usize>();
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Failure> {
        let mut commit = self.tantivy.prepare_commit()?;
        self.cursor.iter().for_each(|cursor| commit.set_payload(&cursor.to_string()));
        commit.commit()?;
        (self.uncommitted_bytes, self.has_moved) = (0, false);
        Ok(self.reader.reload()?)
    }

    /// Commits its place in the feed, and waits for the merges that are under way.
    pub fn finish(mut self) -> Result<Index, Failure> {
        if self.has_moved {
            self.commit()?;
        }
        let index = self.tantivy.index().clone();
        self.tantivy.wait_merging_threads()?;
        Ok(index)
    }

    /// Ends it, and rewrites the segments that have deleted entries, whose words they still hold.
    pub fn finish_and_purge(self) -> Result<(), Failure> {
        let index = self.finish()?;
        let mut tantivy = start_tantivy(&index, 1)?;
        tantivy.set_merge_policy(Box::new(NoMergePolicy));
        let segments = index.searchable_segment_metas()?.into_iter();
        let with_deleted: Vec<_> =
            segments.filter(|segment| segment.has_deletes()).map(|segment| segment.id()).collect();
        for segment in with_deleted {
            tantivy.merge(&[segment]).wait()?;
        }
        tantivy.garbage_collect_files().wait()?;
        Ok(tantivy.wait_merging_threads()?)
    }
}

fn start_tantivy(index: &Index, thread_count: usize) -> Result<IndexWriter, Failure> {
    let options = IndexWriterOptions::builder()
        .memory_budget_per_thread(SEGMENT_MEMORY_BYTES)
        .num_worker_threads(thread_count)
        .num_merge_threads(2);
    let tantivy = index.writer_with_options(options.build())?;
    let mut policy = LogMergePolicy::default();
    policy.set_min_layer_size(SMALL_SEGMENT_ENTRIES);
    policy.set_del_docs_ratio_before_merge(MOST_DELETED_SHARE);
    tantivy.set_merge_policy(Box::new(policy));
    // The first operation gets the number of the last commit, so a merge would take it for committed.
    tantivy.run([])?;
    Ok(tantivy)
}
