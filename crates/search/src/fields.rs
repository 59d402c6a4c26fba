//! What the index has of each entry of a conversation.

use sessiondb::{FeedChange, SessionKey};
use sessiondb_conversation::Entry;
use tantivy::{
    TantivyDocument, Term,
    query::{Query, TermQuery},
    schema::{
        FAST, Field, INDEXED, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing,
        TextOptions, Value,
    },
};

use crate::text::searched_text;

pub(crate) const WORD_SPLITTER: &str = "words";
pub(crate) const TIME: &str = "time";
/// Tantivy drops a longer term. Ids are shorter, but an author or a tool can have any name.
const LONGEST_NAME_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Fields {
    pub words: Field,
    pub app: Field,
    pub user: Field,
    pub author: Field,
    pub tool: Field,
    pub incarnation: Field,
    pub position: Field,
    time: Field,
    id: Field,
    /// The entry's text, if its event alone may not give that.
    text: Field,
}

/// Where an entry that has been found is.
pub(crate) struct Found {
    pub key: SessionKey,
    pub incarnation: u64,
    pub position: u64,
    pub author: String,
    pub text: Option<String>,
}

impl Fields {
    pub fn with_schema() -> (Self, Schema) {
        let mut schema = Schema::builder();
        let with_positions = TextFieldIndexing::default()
            .set_tokenizer(WORD_SPLITTER)
            .set_index_option(IndexRecordOption::WithFreqsAndPositions);
        let name = STRING.set_indexing_options(
            TextFieldIndexing::default().set_tokenizer("raw").set_fieldnorms(false),
        );
        let fields = Self {
            words: schema.add_text_field(
                "words",
                TextOptions::default().set_indexing_options(with_positions),
            ),
            app: schema.add_text_field("app", name.clone() | STORED),
            user: schema.add_text_field("user", name.clone() | STORED),
            author: schema.add_text_field("author", name.clone() | STORED),
            tool: schema.add_text_field("tool", name),
            incarnation: schema.add_u64_field("incarnation", INDEXED | STORED),
            position: schema.add_u64_field("position", FAST | STORED),
            time: schema.add_f64_field(TIME, FAST),
            id: schema.add_text_field("id", STORED),
            text: schema.add_text_field("text", STORED),
        };
        (fields, schema.build())
    }

    /// `None` if the entry has no text. `append` is any append to its session.
    pub fn document(
        &self,
        append: &FeedChange,
        entry: &Entry,
        keeps_text: bool,
    ) -> Option<TantivyDocument> {
        let text = Some(searched_text(entry)).filter(|text| !text.is_empty())?;
        let mut document = TantivyDocument::with_capacity(text.len() + 256);
        document.add_text(self.words, &text);
        document.add_text(self.app, append.key.app());
        document.add_text(self.user, append.key.user());
        document.add_text(self.id, append.key.id());
        document.add_text(self.author, shortened(&entry.author));
        entry.tools().for_each(|tool| document.add_text(self.tool, shortened(tool)));
        document.add_u64(self.incarnation, append.incarnation);
        document.add_u64(self.position, entry.position);
        document.add_f64(self.time, entry.timestamp.seconds());
        if keeps_text {
            document.add_text(self.text, &text);
        }
        Some(document)
    }

    pub fn found(&self, document: &TantivyDocument) -> Option<Found> {
        let text = |field| document.get_first(field)?.as_str();
        let number = |field| document.get_first(field)?.as_u64();
        Some(Found {
            key: SessionKey::new(text(self.app)?, text(self.user)?, text(self.id)?),
            incarnation: number(self.incarnation)?,
            position: number(self.position)?,
            author: text(self.author)?.into(),
            text: text(self.text).map(String::from),
        })
    }
}

/// Matches the entries that have this app, user, author or tool.
pub(crate) fn has_name(field: Field, name: &str) -> Box<dyn Query> {
    has_term(Term::from_field_text(field, shortened(name)))
}

pub(crate) fn has_term(term: Term) -> Box<dyn Query> {
    Box::new(TermQuery::new(term, IndexRecordOption::Basic))
}

fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(LONGEST_NAME_BYTES)]
}
