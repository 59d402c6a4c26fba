//! Runs a random workload on a faulty disk, and crashes a copy of it before every step.
//!
//! A run is a chain of lives. Each opens the disk that one of the last life's crashes left, so
//! recovery is crashed at every step too.

use std::{
    ops::AddAssign,
    sync::{Arc, OnceLock},
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use sessiondb::{
    Driver, Durability, Error, Options, Store,
    disk::{Fault, FaultyDisk, Step, StepKind},
    op::{Request, Stamp},
};

use crate::{
    Clock, Dice, Failure,
    compare::{ask, check},
    crash::{Crash, check_backup, check_flip, check_removals},
    timeline::{Moment, Timeline},
    trouble::{FailingReads, Trouble},
    workload,
};

const LIVES: usize = 6;

macro_rules! tally {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// What a simulation tried.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
        pub struct Tally {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl AddAssign for Tally {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

tally! {
    /// Seeds.
    runs,
    /// Writes of every kind.
    writes,
    /// Compactions and purges.
    compactions,
    /// Recoveries from a power loss.
    power_losses,
    /// Recoveries from the death of the process.
    kills,
    /// The crashes that came during recovery.
    crashes_in_recovery,
    /// The recoveries that cut a torn tail.
    torn_tails,
    /// I/O errors and full disks.
    failed_steps,
    /// Bits that were flipped at rest.
    flipped_bits,
    /// Reads of the disk that failed.
    failed_reads,
    /// Writes that were refused because the disk was nearly full.
    refused_writes,
    /// Steps of the wall clock.
    clock_steps,
}

/// Runs the simulation for one seed. The same seed always does the same.
pub fn simulate(seed: u64) -> Result<Tally, Failure> {
    run(seed, None)
}

/// As [`simulate`], on a disk that now and then reports a sync which it has not done. No store can
/// survive that, so a failure here shows that the checks notice lost writes.
pub fn simulate_lying_disk(seed: u64) -> Result<Tally, Failure> {
    run(seed, Some(Trouble::LyingSyncs))
}

/// With no `trouble` given, each life draws its own.
fn run(seed: u64, trouble: Option<Trouble>) -> Result<Tally, Failure> {
    let (mut dice, clock) = (Dice::seeded(seed), Clock::default());
    let is_buffered = dice.one_in(5);
    let options = Options::new()
        .durability(if is_buffered { Durability::Buffered } else { Durability::Synced })
        .compact_after_bytes(dice.pick(&[2_000, 30_000, 400_000]))
        .compact_after(Duration::from_secs(15))
        .purge_after(Duration::from_secs(60))
        .cache_bytes(dice.pick(&[0, 1 << 20]));
    let (first_disk, now) = (FaultyDisk::new(dice.seed()), clock.clone());
    first_disk.set_true_time(move || now.now());
    let mut tally = Tally { runs: 1, ..Tally::default() };
    let mut next = Some((first_disk, Timeline::at(Arc::default())));
    for _ in 0..LIVES {
        let Some((disk, timeline)) = next else { break };
        let book = Book {
            dice: Dice::seeded(dice.seed()),
            unvouched: timeline.without_cache(),
            timeline,
            ..Book::default()
        };
        let (options, clock, opened) = (options.clone(), clock.clone(), OnceLock::new());
        let (trouble, book) =
            (trouble.unwrap_or_else(|| Trouble::draw(&mut dice)), Mutex::new(book));
        let life = Arc::new(Life { options, is_buffered, trouble, clock, disk, opened, book });
        let lived = life.live();
        life.disk.before_each_step(|_, _| None);
        lived?;
        let mut book = life.book.lock();
        tally += book.tally;
        next = book.successor.take().map(|crash| (crash.disk, crash.timeline));
    }
    Ok(tally)
}

/// What changes during a life. It is never locked across a call to the store.
struct Book {
    dice: Dice,
    timeline: Timeline,
    /// From the last moment that a frame vouches for.
    unvouched: Timeline,
    has_faulted: bool,
    /// How many more actions the wall clock stays wrong for.
    wrong_clock_actions: usize,
    /// Whether a write has failed, so that the model does not know what the store will recover.
    is_stopped: bool,
    is_compacting: bool,
    is_committing_several: bool,
    last_write: Option<(Request, u128)>,
    crashes: Vec<Crash>,
    crash_count: usize,
    /// The crash that the next life starts from.
    successor: Option<Crash>,
    /// A failure inside the disk's hook, which cannot return it.
    failure: Option<Failure>,
    tally: Tally,
}

impl Default for Book {
    fn default() -> Self {
        let timeline = Timeline::at(Arc::default());
        Self {
            dice: Dice::seeded(0),
            unvouched: timeline.clone(),
            timeline,
            has_faulted: false,
            wrong_clock_actions: 0,
            is_stopped: false,
            is_compacting: false,
            is_committing_several: false,
            last_write: None,
            crashes: Vec::new(),
            crash_count: 0,
            successor: None,
            failure: None,
            tally: Tally::default(),
        }
    }
}

struct Life {
    options: Options,
    is_buffered: bool,
    trouble: Trouble,
    clock: Clock,
    disk: FaultyDisk,
    opened: OnceLock<(Store, Driver)>,
    book: Mutex<Book>,
}

impl Life {
    fn live(self: &Arc<Self>) -> Result<(), Failure> {
        let life = Arc::downgrade(self);
        self.disk.before_each_step(move |_, step| life.upgrade()?.before(step));
        self.trouble.prepare(&self.disk, &mut self.book.lock().dice);
        let opened =
            self.with_failing_reads(|| self.options.clone().open_driven(self.disk.clone()));
        self.check_crashes()?;
        let (store, driver) = match opened {
            Ok(opened) => self.opened.get_or_init(|| opened),
            Err(error) => return self.excuse(Err(error)),
        };
        let mut is_located = self.locate(store)? && self.resume(store, driver)?;
        let action_count = self.book.lock().dice.pick(&[0, 4, 12, 30]);
        for _ in 0..action_count {
            if !is_located {
                break;
            }
            self.step_clock(driver)?;
            self.act(store, driver)?;
            if std::mem::take(&mut self.book.lock().has_faulted) {
                is_located = self.resume(store, driver)?;
            }
            self.check_crashes()?;
        }
        let closed = store.close().wait();
        if closed.is_ok() && is_located && !self.book.lock().is_stopped {
            self.check_flips_when_vouched()?;
        }
        self.excuse(closed)?;
        self.crash("the next open".into());
        self.check_crashes()
    }

    fn before(&self, step: Step<'_>) -> Option<Fault> {
        self.crash(format!("{:?} {}", step.kind, step.name));
        let mut book = self.book.lock();
        // A failure to prepare a segment refuses one write, and lets the rest of its group go on.
        let may_fail = !(book.is_committing_several && step.name.starts_with("spare"));
        let fault = self.trouble.fault(step, &mut book.dice).filter(|_| may_fail);
        if matches!(fault, Some(Fault::Io | Fault::NoSpace)) {
            book.has_faulted = true;
            book.tally.failed_steps += 1;
        }
        if fault.is_some() {
            return fault;
        }
        // Writes go on while compaction writes its own files.
        let is_retiring = matches!(step.kind, StepKind::Rename | StepKind::Remove)
            && step.name.starts_with("segment");
        let is_compactors =
            is_retiring || step.name.starts_with("pack") || step.name.starts_with("draft");
        let may_write = book.is_compacting && self.trouble != Trouble::FailingReads;
        if may_write && is_compactors && book.dice.one_in(3) {
            drop(book);
            let failure =
                self.opened.get().and_then(|(store, driver)| self.write_group(store, driver).err());
            let mut book = self.book.lock();
            book.failure = book.failure.take().or(failure);
        }
        None
    }

    /// Runs a call to the store. In a life with failing reads, some of its reads fail.
    fn with_failing_reads<T>(&self, call: impl FnOnce() -> T) -> T {
        if self.trouble != Trouble::FailingReads {
            return call();
        }
        let reads = FailingReads::start(&self.disk, self.book.lock().dice.seed());
        let (result, failed_count) = (call(), reads.stop());
        let mut book = self.book.lock();
        book.tally.failed_reads += failed_count;
        book.has_faulted |= failed_count > 0;
        result
    }

    /// Steps the wall clock for a few actions at a time. The model goes by the true time throughout.
    fn step_clock(&self, driver: &Driver) -> Result<(), Failure> {
        if self.trouble != Trouble::SteppingClock {
            return Ok(());
        }
        let mut book = self.book.lock();
        if book.wrong_clock_actions == 0 {
            self.disk.set_clock_error(Trouble::draw_clock_error(&mut book.dice));
            book.wrong_clock_actions = 1 + book.dice.below(4);
            book.tally.clock_steps += 1;
        }
        book.wrong_clock_actions -= 1;
        drop(book);
        self.excuse(driver.review_clock())
    }

    fn crash(&self, step: String) {
        let book = &mut *self.book.lock();
        let is_power_loss = !book.dice.one_in(4);
        let (disk, timeline) = match is_power_loss {
            true => (self.disk.after_power_loss(), book.timeline.without_cache()),
            false => (self.disk.after_kill(), book.timeline.clone()),
        };
        book.tally.crashes_in_recovery += u64::from(self.opened.get().is_none());
        book.crashes.push(Crash { disk, timeline, is_power_loss, step });
    }

    fn check_crashes(&self) -> Result<(), Failure> {
        let book = &mut *self.book.lock();
        book.failure.take().map_or(Ok(()), Err)?;
        for crash in std::mem::take(&mut book.crashes) {
            crash.check(&self.options, &mut book.dice, &mut book.tally)?;
            // Kills leave the most for the next recovery to get wrong, and late crashes the most data.
            book.crash_count += 1;
            if book.dice.one_in(book.crash_count.min(if crash.is_power_loss { 40 } else { 8 })) {
                book.successor = Some(crash);
            }
        }
        Ok(())
    }

    /// Finds the store on the timeline after recovery. Returns whether the model can go on.
    fn locate(&self, store: &Store) -> Result<bool, Failure> {
        let book = &mut *self.book.lock();
        let Some(moment) = book.timeline.locate(store, false)? else { return Ok(false) };
        (book.timeline, book.unvouched) = (Timeline::at(moment.clone()), Timeline::at(moment));
        book.is_stopped = false;
        Ok(true)
    }

    /// After a fault, reads must show just what was acknowledged, and writes must come back.
    fn resume(&self, store: &Store, driver: &Driver) -> Result<bool, Failure> {
        let present = self.book.lock().timeline.present();
        Timeline::at(present)
            .locate(store, false)
            .map_err(|failure| format!("after a fault: {failure}"))?;
        let failure = store.stats().wait().map_err(|error| error.to_string())?.write_failure;
        if failure.is_none() {
            return Ok(true);
        }
        if self.trouble == Trouble::LittleSpace {
            // The log goes on, unless there was no space to start it.
            return Ok(driver.resume().is_ok());
        }
        while let Err(error) = driver.resume() {
            self.excuse(Err(error))?;
            self.book.lock().has_faulted = false;
        }
        self.locate(store).map_err(|failure| format!("after resuming: {failure}"))
    }

    /// An error is in order only if a step was made to fail.
    fn excuse(&self, result: sessiondb::Result<()>) -> Result<(), Failure> {
        match result {
            Err(Error::Io { .. } | Error::OutcomeUnknown(_)) if self.book.lock().has_faulted => {
                Ok(())
            }
            Err(error) if self.trouble.explains(&error) => {
                self.book.lock().has_faulted = true;
                Ok(())
            }
            result => result.map_err(|error| error.to_string()),
        }
    }

    fn act(&self, store: &Store, driver: &Driver) -> Result<(), Failure> {
        let choice = self.book.lock().dice.below(24);
        match choice {
            0 => self.compact(|| store.compact().wait().map(|()| true)),
            1 => {
                self.compact(|| store.purge().wait().map(|()| true))?;
                if self.book.lock().has_faulted { Ok(()) } else { check_removals(&self.disk) }
            }
            2..=6 => self.compact(|| driver.compact_if_due()),
            7..=8 => self.excuse(driver.prepare_segment()),
            9..=10 => {
                driver.tick();
                let mut book = self.book.lock();
                if !book.has_faulted {
                    book.timeline.secure();
                }
                Ok(())
            }
            11 => {
                self.excuse(store.flush().wait().inspect(|()| self.book.lock().timeline.secure()))
            }
            12..=13 if !self.is_buffered => {
                let book = &mut *self.book.lock();
                check_flip(
                    &self.disk.after_kill(),
                    &book.unvouched,
                    &self.options,
                    &mut book.dice,
                    &mut book.tally,
                )
            }
            14 => {
                let copy = FaultyDisk::new(self.book.lock().dice.seed());
                match self.with_failing_reads(|| store.backup_on(copy.clone(), |_, _| ())) {
                    Ok(_) => {
                        check_backup(&copy, self.book.lock().timeline.present(), &self.options)
                    }
                    failed => self.excuse(failed.map(drop)),
                }
            }
            _ => self.write_group(store, driver),
        }
    }

    /// After a close, the last write is vouched for too, so no damage may pass for a torn tail.
    fn check_flips_when_vouched(&self) -> Result<(), Failure> {
        let book = &mut *self.book.lock();
        let vouched = Timeline::at(book.timeline.present());
        (0..4).try_for_each(|_| {
            check_flip(
                &self.disk.after_power_loss(),
                &vouched,
                &self.options,
                &mut book.dice,
                &mut book.tally,
            )
        })
    }

    fn compact(&self, compact: impl FnOnce() -> sessiondb::Result<bool>) -> Result<(), Failure> {
        self.book.lock().is_compacting = true;
        let compacted = self.with_failing_reads(compact);
        self.book.lock().is_compacting = false;
        self.excuse(
            compacted.map(|has_run| self.book.lock().tally.compactions += u64::from(has_run)),
        )
    }

    /// Queues several writes, commits them together, and checks each reply and then a read.
    fn write_group(&self, store: &Store, driver: &Driver) -> Result<(), Failure> {
        let (mut calls, mut book) = (Vec::new(), self.book.lock());
        if book.is_stopped {
            return Ok(());
        }
        let before = book.timeline.present();
        let (mut model, first) = (before.model.clone(), book.timeline.moments.len());
        // The model cannot know which write of a group will be refused, so such a write goes alone.
        let may_be_refused = book.has_faulted
            || matches!(self.trouble, Trouble::FailingReads | Trouble::LittleSpace);
        let count = if may_be_refused { 1 } else { book.dice.pick(&[1, 2, 4, 8]) };
        book.is_committing_several = count > 1;
        for _ in 0..count {
            self.clock.advance(1);
            let retry = book.last_write.clone().filter(|_| book.dice.one_in(10));
            let (request, id) = retry.unwrap_or_else(|| {
                (workload::write(&mut book.dice, &model), book.dice.seed().into())
            });
            let request_id = Some(id).filter(|id| id % 2 == 0);
            book.last_write = request_id.map(|id| (request.clone(), id));
            let expected = model.write(&request, request_id, self.clock.now());
            book.timeline.moments.push(Moment::new(model.clone()));
            let mut call =
                store.backend().call(request.clone(), Stamp { request_id, ..Stamp::default() });
            let early = call.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            calls.push((request, expected, early, call));
        }
        drop(book);
        self.with_failing_reads(|| driver.commit());

        let mut guard = self.book.lock();
        let book = &mut *guard;
        book.is_committing_several = false;
        for (index, (request, expected, early, call)) in calls.into_iter().enumerate() {
            book.tally.writes += 1;
            let found =
                if let Poll::Ready(found) = early { found } else { pollster::block_on(call) };
            if let Err(error @ Error::Io { .. }) = &found
                && count == 1
                && (book.has_faulted || self.trouble.explains(error))
            {
                // It has stored nothing, which every later check holds it to.
                book.timeline.moments.truncate(first);
                book.tally.refused_writes += u64::from(self.trouble.explains(error));
                continue;
            }
            book.is_stopped |= book.has_faulted
                && matches!(found, Err(Error::Io { .. } | Error::OutcomeUnknown(_)));
            if !book.is_stopped {
                expected
                    .map(|expected| check(&request, &expected, &found.map(Into::into)))
                    .transpose()?;
                book.timeline.acknowledged = first + index;
            }
        }
        if book.timeline.present().model != before.model {
            let moments = book.timeline.moments[first - 1..].to_vec();
            book.unvouched = Timeline { acknowledged: moments.len() - 1, moments };
        }
        if !self.is_buffered {
            book.timeline.secure();
        }
        let present = book.timeline.present();
        let read = workload::read(&mut book.dice, &present.model);
        drop(guard);
        match self.with_failing_reads(|| ask(store, &read)) {
            Err(error @ Error::Io { .. }) => self.excuse(Err(error)),
            found => check(&read, &present.model.read(&read), &found),
        }
    }
}
