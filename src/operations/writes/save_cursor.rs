//! Keeps a named consumer's place in the change feed.

use serde::{Deserialize, Serialize};

use crate::{
    Error, FeedCursor, Result, SessionKey, Timestamp,
    model::limits,
    operations::{
        retry::FirstAttempt,
        transaction::Transaction,
        write::{Answer, Checked, Write},
    },
    storage::projection::Step,
};

/// Keeps a named consumer's place in the change feed, or forgets the consumer.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "transport", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SaveCursor {
    /// The app whose changes the consumer reads, if only one's. Each app has its own names.
    pub app: Option<String>,
    /// The consumer's name.
    pub consumer: String,
    /// Its place. Without one it is forgotten, and starts from the beginning.
    pub cursor: Option<FeedCursor>,
}

impl SaveCursor {
    /// The request for this consumer.
    pub fn new(app: Option<&str>, consumer: &str, cursor: Option<FeedCursor>) -> Self {
        Self { app: app.map(String::from), consumer: consumer.into(), cursor }
    }
}

impl Write for SaveCursor {
    type Reply = ();
    type Details = Self;

    fn app(&self) -> Option<&str> {
        self.app.as_deref()
    }

    fn check(self, _now: Timestamp) -> Result<Checked<Self>> {
        limits::check_id("consumer's name", &self.consumer)?;
        self.cursor.iter().try_for_each(|cursor| cursor.check_is_for(self.app()))?;
        if let Some(progress) = self.cursor.as_ref().and_then(|cursor| cursor.progress.as_ref()) {
            limits::check_key(&progress.topic.key)?;
        }
        Ok(Checked::adding_nothing(SessionKey::of_user(self.app().unwrap_or_default(), ""), self))
    }

    fn decide(save: &Self, transaction: &mut Transaction<'_>) -> Result<Answer<()>> {
        let Self { app, consumer, cursor } = save;
        let name = (app.clone(), consumer.clone());
        if !transaction.store_meta().consumers.contains_key(&name) {
            // No forecast counts the consumers that the open group adds.
            transaction.sync()?;
            let consumers = &transaction.store_meta().consumers;
            let app_count = consumers.keys().filter(|(other, _)| other == app).count();
            let counts = [
                ("a store", consumers.len(), limits::CONSUMERS),
                ("an app", app_count, limits::CONSUMERS_OF_AN_APP),
            ];
            if cursor.is_some()
                && !consumers.contains_key(&name)
                && let Some((owner, _, most)) = counts.iter().find(|(_, count, most)| count >= most)
            {
                return Err(Error::invalid(format!(
                    "{owner} keeps the places of at most {most} consumers: forget one first"
                )));
            }
        }
        transaction.record(vec![Step::SaveCursor {
            app: app.as_deref(),
            consumer,
            cursor: cursor.clone(),
        }])?;
        Ok(Answer::Ready(()))
    }

    fn answer_retry(_: &FirstAttempt<'_>) -> Result<()> {
        Ok(())
    }
}
