//! Gives two replicas the same ordered writes. They have different sizes, and group their writes,
//! compact and crash at different moments, yet must give the same replies and hold the same.

use std::{
    task::{Context, Poll, Waker},
    time::Duration,
};

use sessiondb::{
    Durability, Error, Options, Result, Store,
    disk::FaultyDisk,
    testing::{Driver, Sizes},
    transport::{Request, Stamp},
};

use crate::{
    Clock, Dice, Failure, Mirror, Tally,
    compare::check,
    model::Model,
    reply::ExactReply,
    sizes,
    timeline::{Damage, ModelState, Timeline},
    workload,
};

const WRITE_COUNT: usize = 120;
const RETRY_WINDOW: Duration = Duration::from_secs(20);

#[derive(Clone)]
struct OrderedWrite {
    request: Request,
    stamp: Stamp,
}

/// Runs the comparison for one seed. The same seed always does the same.
pub fn compare_replicas(seed: u64) -> Result<Tally, Failure> {
    let (mut dice, clock, mut model) = (Dice::seeded(seed), Clock::default(), Model::default());
    let (mut writes, mut replies) = (Vec::new(), Vec::new());
    let (mut mirror, mut mirrors) = (Mirror::default(), Vec::new());
    let mut tally = Tally { runs: 1, ..Tally::default() };
    let failure = |error: Error| error.to_string();

    let mut first = Replica::new(Durability::Synced, &mut dice).map_err(failure)?;
    while writes.len() < WRITE_COUNT {
        let write = next_write(&writes, &model, &clock, &mut dice);
        let reply = first.apply(std::slice::from_ref(&write)).remove(0);
        if matches!(reply, Err(Error::OutcomeUnknown(_))) && write.stamp.first_sent_ago.is_some() {
            tally.forgotten_retries += 1;
        } else {
            match model.write(&write.request, write.stamp.request_id, clock.now()) {
                Some(expected) => check(&write.request, &expected, &reply)?,
                None => tally.remembered_retries += 1,
            }
        }
        writes.push(write);
        replies.push(reply);
        first.maybe_compact_or_crash(&mut dice, &mut tally).map_err(failure)?;
        mirror.read(&first.store, Some(4), dice.below(5))?;
        mirrors.extend(dice.one_in(10).then(|| mirror.clone()));
    }

    let mut second = Replica::new(Durability::Buffered, &mut dice).map_err(failure)?;
    let mut next = 0;
    while next < writes.len() {
        let group = &writes[next..writes.len().min(next + dice.pick(&[1, 3, 8]))];
        for ((write, expected), found) in
            group.iter().zip(&replies[next..]).zip(second.apply(group))
        {
            // Only memory has a popped event, so one replica may know what the other has forgotten.
            let is_unknown = |reply: &Result<_>| matches!(reply, Err(Error::OutcomeUnknown(_)));
            let is_pop = matches!(write.request, Request::Pop(_));
            if !(is_pop && (is_unknown(expected) || is_unknown(&found))) {
                check(&write.request, expected, &found)
                    .map_err(|failure| format!("the replicas differ: {failure}"))?;
            }
        }
        tally.writes += group.len() as u64;
        next += group.len();
        if second.maybe_compact_or_crash(&mut dice, &mut tally).map_err(failure)? {
            // As a node does, it goes on after the last write that it has stored.
            next = second.store.stats().wait().map_err(failure)?.order as usize;
        }
    }
    let end = Timeline::at(ModelState::new(model));
    end.locate(&first.store, Damage::None)?;
    end.locate(&second.store, Damage::None)?;
    // A reader of the first replica's feed goes on with the second's, from wherever it had got to.
    for mut mirror in mirrors {
        let restarts_before = mirror.restart_count;
        mirror.check(&second.store)?;
        tally.checked_mirrors += u64::from(mirror.restart_count == restarts_before);
    }
    Ok(tally)
}

/// A new write, or a retry of an earlier one, which may be older than the window.
fn next_write(
    earlier: &[OrderedWrite],
    model: &Model,
    clock: &Clock,
    dice: &mut Dice,
) -> OrderedWrite {
    clock.advance(1);
    let (now, order) = (clock.now(), Some(earlier.len() as u64 + 1));
    let stamp = Stamp { now: Some(now), order, ..Stamp::default() };
    let retried = earlier.iter().rev().filter(|write| write.stamp.first_sent_ago.is_none());
    match retried.take(40).nth(dice.below(160)) {
        Some(first) => {
            let age_seconds = now.seconds() - first.stamp.now.unwrap_or(now).seconds();
            let first_sent_ago = Some(Duration::from_secs_f64(age_seconds));
            let stamp = Stamp { request_id: first.stamp.request_id, first_sent_ago, ..stamp };
            OrderedWrite { request: first.request.clone(), stamp }
        }
        None => OrderedWrite {
            request: workload::write(dice, model),
            stamp: Stamp { request_id: Some(dice.seed().into()), ..stamp },
        },
    }
}

struct Replica {
    options: Options,
    disk: FaultyDisk,
    store: Store,
    driver: Driver,
}

impl Replica {
    fn new(durability: Durability, dice: &mut Dice) -> Result<Self> {
        let sizes = Sizes { retry_window: RETRY_WINDOW, ..sizes::draw(dice) };
        let options = Options::new().replica().durability(durability).sizes(sizes);
        Self::open(options, FaultyDisk::new(dice.seed()))
    }

    fn open(options: Options, disk: FaultyDisk) -> Result<Self> {
        let (store, driver) = options.clone().open_driven(disk.clone())?;
        Ok(Self { options, disk, store, driver })
    }

    /// Commits the writes as one group.
    fn apply(&self, writes: &[OrderedWrite]) -> Vec<Result<ExactReply>> {
        let queue = |write: &OrderedWrite| {
            let mut call = self.store.backend().call(write.request.clone(), write.stamp);
            (call.as_mut().poll(&mut Context::from_waker(Waker::noop())), call)
        };
        let calls: Vec<_> = writes.iter().map(queue).collect();
        self.driver.commit();
        let replies = calls.into_iter().map(|(early, call)| match early {
            Poll::Ready(reply) => reply,
            Poll::Pending => pollster::block_on(call),
        });
        replies.map(|reply| reply.map(ExactReply::from)).collect()
    }

    /// Returns whether it has started again.
    fn maybe_compact_or_crash(&mut self, dice: &mut Dice, tally: &mut Tally) -> Result<bool> {
        let (disk, count) = match dice.below(20) {
            choice @ 0..=2 => {
                if choice == 0 {
                    self.store.purge().wait()?
                } else {
                    self.store.compact().wait()?
                }
                tally.compactions += 1;
                return Ok(false);
            }
            3 => (self.disk.after_kill(), &mut tally.kills),
            4 => (self.disk.after_power_loss(), &mut tally.power_losses),
            _ => return Ok(false),
        };
        *count += 1;
        *self = Self::open(self.options.clone(), disk)?;
        Ok(true)
    }
}
