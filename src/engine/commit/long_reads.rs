//! Keeps a command that has to read a long history or a large state from holding up other users' writes.
//!
//! Such a command is set aside while another thread does the read, and is then decided again with
//! the result. Later commands of the same user wait behind it, so each user's writes keep their order.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
};

use hashbrown::HashMap;

use super::queue::{Job, Queue};
use crate::{
    Result, SessionKey,
    files::tree::Reach,
    operations::{AnyRead, AnyResult, SessionHistory},
    storage::{
        projection::{Loaded, Moment},
        stored::Basis,
    },
};

/// The most threads that read at once. Further reads wait their turn.
const MOST_THREADS: usize = 4;
/// Once this much has been set aside, the committer waits for it, and so the queue's limit holds.
const MOST_WAITING_BYTES: usize = 64 << 20;

/// A read that a command needs.
pub(super) enum LongRead {
    History {
        history: SessionHistory,
        read: AnyRead,
    },
    /// Of the state of a session, its user and its app.
    State {
        key: SessionKey,
        moment: Box<Moment>,
    },
}

/// The result of a [`LongRead`].
pub(super) enum FinishedRead {
    /// `basis` is how far the session had got when it was read.
    History {
        basis: Basis,
        result: Result<AnyResult>,
    },
    State {
        key: SessionKey,
        loaded: Result<Loaded>,
    },
}

impl LongRead {
    fn run(self) -> FinishedRead {
        match self {
            Self::History { history, read } => FinishedRead::History {
                basis: history.stored.meta.head.basis(),
                result: read(&history),
            },
            Self::State { key, moment } => {
                FinishedRead::State { loaded: moment.lookup(Reach::Disk).load(&key), key }
            }
        }
    }
}

/// A user's commands that can be decided again, in order. The first is the one that needed the read.
pub(super) struct Resumed {
    pub jobs: VecDeque<Job>,
    /// `None` if it could not be done on another thread.
    pub read: Option<FinishedRead>,
}

struct Report {
    user: SessionKey,
    read: Option<FinishedRead>,
}

pub(super) struct LongReads {
    /// Whether the store has no thread to resume a command later, so that it is done at once.
    pub is_driven: bool,
    /// The commands that have been set aside, by app and user.
    waiting: HashMap<SessionKey, VecDeque<Job>>,
    waiting_bytes: usize,
    not_started: VecDeque<(SessionKey, LongRead)>,
    thread_count: usize,
    sender: mpsc::Sender<Report>,
    reports: mpsc::Receiver<Report>,
    /// It is woken when a read has finished.
    queue: Arc<Queue>,
}

impl LongReads {
    pub fn new(queue: Arc<Queue>, is_driven: bool) -> Self {
        let (sender, reports) = mpsc::channel();
        Self {
            is_driven,
            waiting: HashMap::new(),
            waiting_bytes: 0,
            not_started: VecDeque::new(),
            thread_count: 0,
            sender,
            reports,
            queue,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whether a write of this session's user is waiting.
    pub fn has_write_of(&self, key: &SessionKey) -> bool {
        !self.is_empty() && self.waiting.contains_key(&key.owner())
    }

    pub fn is_full(&self) -> bool {
        self.waiting_bytes > MOST_WAITING_BYTES
    }

    /// Sets a command aside until `read` has been done.
    pub fn set_aside(&mut self, job: Job, read: LongRead) {
        let user = job.command.key.owner();
        self.waiting_bytes += job.command.size_bytes;
        let earlier = self.waiting.insert(user.clone(), VecDeque::from([job]));
        debug_assert!(earlier.is_none(), "a user's later commands are not decided while one waits");
        self.not_started.push_back((user, read));
        self.start_reads();
    }

    /// Sets a command aside if an earlier one of its user is waiting. Otherwise it is given back.
    pub fn hold_if_behind(&mut self, job: Job) -> Option<Job> {
        if self.is_empty() {
            return Some(job);
        }
        let Some(jobs) = self.waiting.get_mut(&job.command.key.owner()) else { return Some(job) };
        self.waiting_bytes += job.command.size_bytes;
        jobs.push_back(job);
        None
    }

    /// The commands of a user whose read has finished, if there is one.
    pub fn next_finished(&mut self) -> Option<Resumed> {
        if self.is_empty() {
            return None;
        }
        let report = self.reports.try_recv().ok()?;
        Some(self.resume(report))
    }

    /// As [`LongReads::next_finished`], but it waits for a read. `None` if no command is waiting.
    pub fn wait_for_next(&mut self) -> Option<Resumed> {
        if self.is_empty() {
            return None;
        }
        let report = self.reports.recv().expect("this struct has a sender");
        Some(self.resume(report))
    }

    fn resume(&mut self, Report { user, read }: Report) -> Resumed {
        self.thread_count -= 1;
        self.start_reads();
        let jobs =
            self.waiting.remove(&user).expect("a read is started only for a waiting command");
        self.waiting_bytes -= jobs.iter().map(|job| job.command.size_bytes).sum::<usize>();
        Resumed { jobs, read }
    }

    fn start_reads(&mut self) {
        while self.thread_count < MOST_THREADS
            && let Some((user, read)) = self.not_started.pop_front()
        {
            self.thread_count += 1;
            let report = |user: SessionKey| {
                let (sender, queue) = (self.sender.clone(), self.queue.clone());
                move |read| {
                    // Nobody listens if the committer has been replaced after a failure.
                    let _ = sender.send(Report { user, read });
                    queue.wake();
                }
            };
            let report_result = report(user.clone());
            let run = move || {
                // If the read panics, the committer does it again, and so stops the store.
                report_result(catch_unwind(AssertUnwindSafe(|| read.run())).ok());
            };
            if std::thread::Builder::new().name("sessiondb-read".into()).spawn(run).is_err() {
                report(user)(None);
            }
        }
    }
}
