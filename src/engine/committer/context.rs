//! Finds what a command has to be decided against, ending the group first where that needs it.

use std::sync::Arc;

use super::Committer;
use crate::{
    Result, SessionKey,
    command::{Action, Checked, Command, Found},
    engine::Engine,
    history::Shelf,
    op::Reply,
    projection::{Head, Stored},
};

impl Committer {
    /// The reply that this request got before, if it was applied.
    pub(super) fn earlier_reply(
        &mut self,
        engine: &Engine,
        command: &Command,
    ) -> Result<Option<Reply>> {
        let Some(request_id) = command.stamp.request_id else { return Ok(None) };
        // The group may add this receipt or push it out, and the answer must not depend on where
        // groups happen to end.
        if self.pending_requests.contains(&request_id)
            || command.stamp.first_sent_ago.is_some()
            || engine.read()?.projections.receipts.get(request_id).is_some()
        {
            self.finish(engine);
        }
        let projections = &engine.read()?.projections;
        command.check_retry(projections)?;
        projections
            .receipts
            .get(request_id)
            .map_or(Ok(None), |receipt| command.earlier_answer(receipt, projections))
    }

    /// A session's head after every command so far.
    pub(super) fn head(&mut self, engine: &Engine, key: &SessionKey) -> Result<Option<Head>> {
        match self.pending.get(key) {
            Some(Some(head)) => return Ok(*head),
            Some(None) => self.finish(engine),
            None => {}
        }
        Ok(engine.read()?.projections.session(key).map(|stored| stored.facts.head))
    }

    /// A session with every command so far applied, and the files to read it from.
    fn settled(
        &mut self,
        engine: &Engine,
        key: &SessionKey,
    ) -> Result<Option<(Arc<Stored>, Arc<Shelf>)>> {
        if self.pending.contains_key(key) {
            self.finish(engine);
        }
        let live = engine.read()?;
        Ok(live.projections.session(key).map(|stored| (stored.clone(), live.shelf.clone())))
    }

    /// Reads what deciding `command` needs from the history.
    pub(super) fn look_up(
        &mut self,
        engine: &Engine,
        command: &Command,
        head: Option<Head>,
    ) -> Result<Found> {
        let key = match (&command.action, &head) {
            (Action::Append { .. }, Some(head)) => return self.repeats(engine, command, head),
            (Action::PatchShared { shared }, _) if !shared.only_removes_user_keys() => {
                return Ok(Found::Nothing);
            }
            (Action::EraseUser | Action::PatchShared { .. }, _) => {
                self.finish(engine);
                let (app, user) = (command.key.app(), command.key.user());
                let projections = &engine.read()?.projections;
                return Ok(match projections.has_user(app, user) {
                    true => Found::User(projections.session_count_of(app, Some(user))),
                    false => Found::Nothing,
                });
            }
            (Action::Rewind { .. } | Action::Pop, Some(head)) if !command.is_stale(head) => {
                &command.key
            }
            (Action::Fork { source, at: Some(_) }, None) => source,
            _ => return Ok(Found::Nothing),
        };
        let Some((stored, shelf)) = self.settled(engine, key)? else { return Ok(Found::Nothing) };
        Ok(match &command.action {
            Action::Rewind { to: point } | Action::Fork { at: Some(point), .. } => {
                Found::Moment(shelf.moment(&stored, point)?)
            }
            _ => shelf.before_last(&stored)?.map_or(Found::Nothing, |(e, m)| Found::Last(e, m)),
        })
    }

    /// The stored events that have the ids of an append's events.
    fn repeats(&mut self, engine: &Engine, command: &Command, head: &Head) -> Result<Found> {
        let incarnation = head.version.incarnation;
        if self.ids.matches(incarnation, &command.entries).is_some_and(|known| known.is_empty()) {
            return Ok(Found::Nothing);
        }
        let Some((stored, shelf)) = self.settled(engine, &command.key)? else {
            return Ok(Found::Nothing);
        };
        // Settling may have evicted the filter, and it must have these ids if they get stored.
        let known = loop {
            match self.ids.matches(incarnation, &command.entries) {
                Some(known) => break known,
                None => self.ids.load(&stored, &shelf)?,
            }
        };
        if known.is_empty() {
            return Ok(Found::Nothing);
        }
        let events = shelf.find(&stored, known.into_iter().map(Checked::id))?;
        Ok(Found::Events(events.into_iter().map(|event| (event.id().into(), event)).collect()))
    }
}
