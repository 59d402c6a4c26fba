//! The writes that wait for compaction, because the log is at its bound.
//!
//! They wait here and not in their callers. So they keep their order, they hold no lock and no room
//! in the queue, and a caller that stops polling holds up nobody.

use std::{collections::VecDeque, sync::Arc};

use hashbrown::HashMap;

use super::{
    group_writer::GroupWriter,
    log_bound::LogBound,
    queue::{Job, Queue},
};
use crate::{SessionKey, primitives::Signal};

pub(super) struct SlowedWrites {
    /// Oldest first.
    jobs: VecDeque<Job>,
    /// How many of them each user has.
    counts_by_user: HashMap<SessionKey, usize>,
    bound: Arc<LogBound>,
    queue: Arc<Queue>,
    compaction_signal: Arc<Signal>,
}

impl SlowedWrites {
    pub fn new(bound: Arc<LogBound>, queue: Arc<Queue>, compaction_signal: Arc<Signal>) -> Self {
        Self {
            jobs: VecDeque::new(),
            counts_by_user: HashMap::new(),
            bound,
            queue,
            compaction_signal,
        }
    }

    /// Gives the job back if it can be decided at once, and otherwise keeps it.
    pub fn admit(&mut self, job: Job, groups: &GroupWriter) -> Option<Job> {
        let must_wait = match self.jobs.front() {
            None => !self.may_go(&job, groups),
            // A removal may overtake other users' writes, but not its own user's. On a replica, nothing
            // may overtake anything.
            Some(first) => {
                job.command.adds_data
                    || self.has_write_of(&job.command.key)
                    || is_ordered(&job)
                    || is_ordered(first)
            }
        };
        if !must_wait {
            return Some(job);
        }
        if self.jobs.is_empty() {
            self.bound.set_has_waiting_writes(true);
            // Room that has come since the check above has woken nobody, so it is looked for again.
            self.queue.wake();
        }
        self.bound.note_slowed();
        *self.counts_by_user.entry(job.command.key.owner()).or_default() += 1;
        self.jobs.push_back(job);
        None
    }

    /// Whether a write of this session's user is waiting.
    pub fn has_write_of(&self, key: &SessionKey) -> bool {
        !self.jobs.is_empty() && self.counts_by_user.contains_key(&key.owner())
    }

    /// The oldest job, if it need wait no longer.
    pub fn take_ready(&mut self, groups: &GroupWriter) -> Option<Job> {
        while let Some(first) = self.jobs.front() {
            if !self.may_go(first, groups) {
                self.compaction_signal.raise();
                return None;
            }
            let job = self.jobs.pop_front()?;
            uncount(&mut self.counts_by_user, &job);
            self.bound.set_has_waiting_writes(!self.jobs.is_empty());
            if !is_withdrawn(&job) {
                return Some(job);
            }
        }
        None
    }

    /// Every job, whatever the size of the log.
    pub fn take_all(&mut self) -> VecDeque<Job> {
        self.drop_withdrawn();
        self.bound.set_has_waiting_writes(false);
        self.counts_by_user.clear();
        std::mem::take(&mut self.jobs)
    }

    /// Frees the memory of the writes whose callers have gone.
    pub fn drop_withdrawn(&mut self) {
        self.jobs.retain(|job| {
            let stays = !is_withdrawn(job);
            if !stays {
                uncount(&mut self.counts_by_user, job);
            }
            stays
        });
        self.bound.set_has_waiting_writes(!self.jobs.is_empty());
    }

    fn may_go(&self, job: &Job, groups: &GroupWriter) -> bool {
        !job.command.adds_data
            || self.bound.has_room(groups.open.frames.size_bytes() as u64)
            // A store that has stopped does not compact. The write goes on, and gets the error.
            || groups.live().check_takes_writes().is_err()
    }
}

fn uncount(counts_by_user: &mut HashMap<SessionKey, usize>, job: &Job) {
    let user = job.command.key.owner();
    match counts_by_user.get_mut(&user) {
        Some(count) if *count > 1 => *count -= 1,
        Some(_) | None => drop(counts_by_user.remove(&user)),
    }
}

fn is_ordered(job: &Job) -> bool {
    job.command.stamp.order.is_some()
}

/// A caller that has cancelled a write may have removed the session since, so the write must not
/// happen later. A replica can skip no write.
fn is_withdrawn(job: &Job) -> bool {
    job.reply.is_cancelled() && !is_ordered(job)
}
