//! Commits groups of random writes, and checks their replies.

use std::task::{Context, Poll, Waker};

use sessiondb::{
    Error, Store,
    testing::Driver,
    transport::{Reply, Request, Stamp},
};

use super::{Life, SentWrite};
use crate::{
    Failure,
    compare::{ask, check},
    reply::ExactReply,
    timeline::{ModelState, Timeline},
    trouble::Trouble,
    workload,
};

pub(super) struct AnsweredWrite {
    pub request: Request,
    pub expected: sessiondb::Result<ExactReply>,
    pub found: sessiondb::Result<Reply>,
    /// Whether it is a retry that has come after the window.
    pub is_old: bool,
}

impl Life {
    /// Queues several writes, and commits them together.
    pub(super) fn write_group(&self, store: &Store, driver: &Driver) -> Result<(), Failure> {
        let (mut calls, mut ledger) = (Vec::new(), self.ledger.lock());
        if ledger.is_stopped {
            return Ok(());
        }
        let before = ledger.timeline.present();
        let mut model = before.model.clone();
        // The model cannot know which write of a group will be refused, so such a write goes alone.
        let may_be_refused = ledger.has_faulted
            || matches!(self.trouble, Trouble::FailingReads | Trouble::LittleSpace);
        let count = if may_be_refused { 1 } else { ledger.dice.pick(&[1, 2, 4, 8]) };
        ledger.is_committing_several = count > 1;
        for _ in 0..count {
            // The last record of a put has the time at which it was about to be stored.
            self.clock.advance(ledger.put.is_none().into());
            let now = self.clock.now();
            // Half of the retries say that they are one, as a client's do. Only those can be late.
            let tells_age = |sent: &SentWrite| sent.request_id.is_multiple_of(4);
            let retry = ledger.last_write.clone().filter(|sent| {
                let may_retry = sent.is_young(now, &self.sizes) || (count == 1 && tells_age(sent));
                may_retry && ledger.dice.one_in(10)
            });
            let (request, id) = match &retry {
                Some(sent) => (sent.request.clone(), sent.request_id),
                // A fork must be pointed at new packs, though the compaction has not seen it.
                None if ledger.compaction.is_some() && ledger.dice.one_in(4) => {
                    (workload::towards_fork(&mut ledger.dice, &model), ledger.dice.seed().into())
                }
                None => (workload::write(&mut ledger.dice, &model), ledger.dice.seed().into()),
            };
            let request_id = Some(id).filter(|id| id % 2 == 0);
            let first_sent = retry.as_ref().map_or(now, |sent| sent.first_sent);
            let first_sent_ago =
                retry.as_ref().filter(|sent| tells_age(sent)).map(|sent| sent.age(now));
            let is_old = retry.as_ref().is_some_and(|sent| !sent.is_young(now, &self.sizes));
            let expected = match model.write(&request, request_id, now) {
                Some(reply) => reply,
                None => retry.expect("only a retry has an id that was applied").reply,
            };
            ledger.last_write = request_id.map(|request_id| SentWrite {
                request: request.clone(),
                request_id,
                reply: expected.clone(),
                first_sent,
            });
            let attempt = ledger.last_write.clone();
            ledger.sent.extend(attempt);
            ledger.timeline.states.push(ModelState::new(model.clone()));
            let stamp = Stamp { request_id, first_sent_ago, ..Stamp::default() };
            let mut call = store.backend().call(request.clone(), stamp);
            let early = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            calls.push((request, expected, is_old, early, call));
        }
        drop(ledger);
        let loaded_before = driver.loaded_sessions().unwrap_or_default();
        self.with_failing_reads(|| driver.commit());
        let loaded = driver.loaded_sessions().unwrap_or_default().into_iter();
        let loaded =
            loaded.filter(|key| !loaded_before.contains(key) && before.model.peek(key).is_some());
        let mut ledger = self.ledger.lock();
        ledger.tally.loaded_sessions += loaded.count() as u64;
        ledger.is_committing_several = false;
        drop(ledger);

        let answered = calls.into_iter().map(|(request, expected, is_old, early, call)| {
            let found =
                if let Poll::Ready(found) = early { found } else { pollster::block_on(call) };
            AnsweredWrite { request, expected, found, is_old }
        });
        self.check_answers(store, driver, answered.collect())
    }

    /// Checks the replies to the timeline's last writes, and then a read.
    pub(super) fn check_answers(
        &self,
        store: &Store,
        driver: &Driver,
        writes: Vec<AnsweredWrite>,
    ) -> Result<(), Failure> {
        driver.assert_invariants();
        let mut guard = self.ledger.lock();
        let ledger = &mut *guard;
        let (before, is_alone) = (ledger.timeline.present(), writes.len() == 1);
        let first = ledger.timeline.states.len() - writes.len();
        for (index, write) in writes.into_iter().enumerate() {
            let AnsweredWrite { request, expected, found, is_old } = write;
            ledger.tally.writes += 1;
            // After each of these, it has stored nothing, which every later check holds it to.
            match &found {
                Err(error @ Error::Io { .. })
                    if is_alone && (ledger.has_faulted || self.trouble.explains(error)) =>
                {
                    ledger.timeline.states.truncate(first);
                    ledger.tally.refused_writes += u64::from(self.trouble.explains(error));
                    continue;
                }
                Err(Error::OutcomeUnknown(_)) if is_old && !ledger.has_faulted => {
                    ledger.timeline.states.truncate(first);
                    ledger.tally.forgotten_retries += 1;
                    continue;
                }
                _ => {}
            }
            ledger.is_stopped |= ledger.has_faulted
                && matches!(found, Err(Error::Io { .. } | Error::OutcomeUnknown(_)));
            if !ledger.is_stopped {
                // A recovery from a snapshot forgets popped events, and a retry is then told so.
                let is_forgotten_pop = ledger.has_resumed
                    && matches!(
                        (&request, &found),
                        (Request::Pop(_), Err(Error::OutcomeUnknown(_)))
                    );
                if !is_forgotten_pop {
                    check(&request, &expected, &found.map(Into::into))?;
                }
                ledger.timeline.acknowledged = first + index;
            }
        }
        if ledger.timeline.present().model != before.model {
            let states = ledger.timeline.states[first - 1..].to_vec();
            ledger.unconfirmed = Timeline { acknowledged: states.len() - 1, states };
        }
        if !self.is_buffered {
            ledger.timeline.mark_durable();
        }
        let present = ledger.timeline.present();
        let read = workload::read(&mut ledger.dice, &present.model);
        drop(guard);
        match self.with_failing_reads(|| ask(store, &read)) {
            Err(error @ Error::Io { .. }) => self.allow_if_faulted(Err(error)),
            found => check(&read, &present.model.read(&read), &found),
        }
    }
}
