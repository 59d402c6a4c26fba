//! Retries a write long after it was applied, maybe in a later life, when its receipt may be gone.

use std::{mem::discriminant, time::Duration};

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
    /// The retry must get the first reply or `outcome_unknown`, and must change nothing.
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
        let sent = ledger.sent[index.expect("every applied write was sent")].clone();
        drop(ledger);

        let age = sent.age(self.clock.now());
        // The store allows a second for a retry's way to it.
        let may_be_forgotten = age + Duration::from_secs(1) >= self.sizes.retry_window
            // No snapshot has the popped event.
            || matches!(sent.request, Request::Pop(_));

        let stamp =
            Stamp { request_id: Some(request_id), first_sent_ago: Some(age), ..Stamp::default() };
        match store.backend().call_blocking(sent.request.clone(), stamp) {
            Err(Error::OutcomeUnknown(_)) if may_be_forgotten => {
                self.ledger.lock().tally.forgotten_retries += 1;
            }
            Ok(reply) => {
                check_same_reply(&sent, reply)?;
                self.ledger.lock().tally.remembered_retries += 1;
            }
            found => {
                return Err(format!(
                    "a retry of {:?}, after {applied_since} other writes, gave {found:?}",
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
