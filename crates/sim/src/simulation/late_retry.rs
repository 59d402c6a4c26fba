//! Retries a write long after it was applied, maybe in a later life, when its receipt may be gone.

use std::mem::discriminant;

use sessiondb::{
    Error, Store,
    transport::{Reply, Request, Stamp},
};

use super::{Life, SentWrite};
use crate::{
    Failure,
    compare::check,
    reply::ExactReply,
    timeline::{Damage, Timeline},
};

/// Half of the retries are of one of this many newest writes, whose receipts may still be kept.
const RECENT_WRITES: usize = 4;

impl Life {
    /// A young retry must get the first reply. An old one may get `outcome_unknown` in its place.
    /// Neither may change anything.
    pub(super) fn retry_late(&self, store: &Store) -> Result<(), Failure> {
        let mut ledger = self.ledger.lock();
        let present = ledger.timeline.present();
        let applied = present.model.applied_request_ids();
        if ledger.is_stopped || applied.is_empty() {
            return Ok(());
        }
        let reach = ledger.dice.pick(&[applied.len().min(RECENT_WRITES), applied.len()]);
        let applied_since = ledger.dice.below(reach);
        let request_id = applied[applied.len() - 1 - applied_since];
        // The last attempt has the reply of the one that was applied.
        let index = ledger.sent.iter().rposition(|sent| sent.request_id == request_id);
        let index = index.expect("every applied write was sent");
        let sent = ledger.sent[index].clone();
        let is_in_file = applied.len() - applied_since <= ledger.saved_receipt_count;
        // No snapshot has the popped event, so a recovery may have dropped it.
        let may_lack_event = matches!(sent.request, Request::Pop(_))
            && (index < ledger.sent_in_earlier_lives || ledger.has_resumed);
        drop(ledger);

        let (age, is_young) =
            (sent.age(self.clock.now()), sent.is_young(self.clock.now(), &self.sizes));
        let stamp =
            Stamp { request_id: Some(request_id), first_sent_ago: Some(age), ..Stamp::default() };
        match store.backend().call_blocking(sent.request.clone(), stamp) {
            Err(Error::OutcomeUnknown(_)) if !is_young || may_lack_event => {
                self.ledger.lock().tally.forgotten_retries += u64::from(!may_lack_event);
            }
            Ok(reply) => {
                check_same_reply(&sent, reply)?;
                let tally = &mut self.ledger.lock().tally;
                tally.remembered_retries += 1;
                tally.retries_answered_from_files += u64::from(is_in_file);
            }
            // The store writes a large put's parts before it finds that the put is a retry.
            Err(error @ (Error::Io { .. } | Error::OutcomeUnknown(_)))
                if matches!(sent.request, Request::Put(_)) =>
            {
                self.allow_if_faulted(Err(error))?;
            }
            found => {
                return Err(format!(
                    "a retry of {:?}, after {age:?}, gave {found:?}",
                    sent.request
                ));
            }
        }
        let located = Timeline::at(present).locate(store, Damage::None);
        located.map(drop).map_err(|failure| format!("after a late retry: {failure}"))
    }
}

/// A session in the reply is as it is now, and only its version is that of the first reply.
fn check_same_reply(sent: &SentWrite, reply: Reply) -> Result<(), Failure> {
    let found = ExactReply::from(reply);
    let has_same_version = sent.reply.as_ref().is_ok_and(|first| {
        discriminant(&first.reply) == discriminant(&found.reply)
            && first.version().is_some()
            && first.version() == found.version()
    });
    if has_same_version { Ok(()) } else { check(&sent.request, &sent.reply, &Ok(found)) }
}
