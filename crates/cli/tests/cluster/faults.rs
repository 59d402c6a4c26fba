//! Nodes and NATS servers are killed, paused and wiped under load.

use std::{
    process::Command,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread::{scope, sleep},
    time::{Duration, Instant},
};

use sessiondb::{Error, Event, Result, Store};
use sessiondb_net::Connect;
use sessiondb_replica::REQUEST_TIME;

use crate::{
    Nats, key, lock_machine,
    rig::{Process, Rig, TOKEN, eventually},
};

/// The nodes trim often, so that faults meet backups and restores too.
const NODE_ARGUMENTS: &[&str] = &["--trim-after", "300000"];

fn signal(process: &Process, name: &str) {
    let id = process.child.as_ref().unwrap().id().to_string();
    assert!(Command::new("kill").args([name, &id]).status().unwrap().success());
}

fn pause(process: &Process, time: Duration) {
    signal(process, "-STOP");
    sleep(time);
    signal(process, "-CONT");
}

/// Makes a call until it has a definite answer.
fn until_answered<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    let mut result = Err(Error::Closed);
    eventually("a call is answered", || {
        result = call();
        !matches!(result, Err(Error::Unavailable(_) | Error::OutcomeUnknown(_)))
    });
    result
}

/// Appends three events and pops one, over and over. Only its request id makes a pop safe to retry.
/// Each write adds one to the session's revision.
fn write(client: &Store, id: &str, acknowledged: &AtomicU64, stop: &AtomicBool) {
    while !stop.load(SeqCst) {
        let count = acknowledged.load(SeqCst);
        let request_id = fastrand::u128(..);
        // Now and then an event is larger than a NATS message.
        let word_count = if count % 400 == 50 { 300_000 } else { 100 };
        let event = Event::user(&"word ".repeat(word_count)).with_id(&count.to_string());
        if count % 4 == 3 {
            let popped = until_answered(|| client.pop(&key(id)).request_id(request_id).wait());
            assert_eq!(popped.unwrap().unwrap().id(), (count - 1).to_string());
        } else {
            let version = until_answered(|| {
                client.append(&key(id), event.clone()).request_id(request_id).wait()
            });
            assert_eq!(version.unwrap().revision, count + 1);
        }
        acknowledged.store(count + 1, SeqCst);
    }
}

/// Reads through each node in turn. No read may miss an acknowledged write, or an earlier read's.
fn read(clients: &[Store], id: &str, acknowledged: &AtomicU64, stop: &AtomicBool) {
    let mut seen = 0;
    for client in clients.iter().cycle().take_while(|_| !stop.load(SeqCst)) {
        let least = seen.max(acknowledged.load(SeqCst));
        seen = until_answered(|| client.get(&key(id)).last(0).wait())
            .unwrap()
            .unwrap()
            .version
            .revision;
        assert!(seen >= least, "a read went back from {least} to {seen}");
    }
}

/// Lets two nodes append at the same version, over and over. Exactly one must win each time.
/// Returns how many races there were.
fn race(clients: &[Store], stop: &AtomicBool) -> u64 {
    let created = until_answered(|| clients[0].create(&key("race")).request_id(1).wait());
    let mut version = created.unwrap().version;
    let mut count = 0;
    while !stop.load(SeqCst) {
        let append = |client: &Store| {
            let event = Event::user("mine");
            until_answered(|| client.append(&key("race"), event.clone()).if_version(version).wait())
        };
        let [a, b] = [count, count + 1].map(|index| &clients[index as usize % 3]);
        let outcomes = scope(|scope| {
            let rival = scope.spawn(|| append(a));
            (append(b), rival.join().unwrap())
        });
        version = match outcomes {
            (Ok(won), Err(Error::Conflict { .. })) | (Err(Error::Conflict { .. }), Ok(won)) => won,
            other => panic!("a race ended as {other:?}"),
        };
        count += 1;
    }
    count
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    KillNode,
    KillServer,
    PauseNode,
    PauseServer,
    /// Kills a node, and empties its directory.
    WipeNode,
}

impl Fault {
    const ALL: [Self; 5] =
        [Self::KillNode, Self::KillServer, Self::PauseNode, Self::PauseServer, Self::WipeNode];

    /// Causes the fault in a random node or NATS server, and ends it after a random time.
    fn cause(self, rig: &mut Rig, nodes: &mut [Process]) {
        let index = fastrand::usize(..3);
        let time = Duration::from_millis(fastrand::u64(500..4000));
        eprintln!("{self:?} on number {index}, for {time:?}");
        match self {
            Self::KillNode | Self::WipeNode => {
                nodes[index].kill();
                if matches!(self, Self::WipeNode) {
                    std::fs::remove_dir_all(rig.path(&format!("node-{index}"))).unwrap();
                }
                sleep(time);
                nodes[index] = rig.node(index, NODE_ARGUMENTS);
            }
            Self::KillServer => {
                rig.servers[index].kill();
                sleep(time);
                rig.servers[index].start();
            }
            Self::PauseNode => pause(&nodes[index], time * 2),
            Self::PauseServer => pause(&rig.servers[index], time * 2),
        }
    }
}

/// Stops the workers, also if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// `SESSIONDB_FAULTS` sets how many faults there are. The default is one of each kind.
#[test]
fn faults_under_load_lose_nothing_double_nothing_and_never_show_the_past() {
    let _machine = lock_machine();
    let mut rig = Rig::start();
    let mut nodes = [0, 1, 2].map(|index| rig.node(index, NODE_ARGUMENTS));
    let clients = &[0, 1, 2].map(|first| rig.client(first));
    let ids = ["0", "1", "2", "3", "4", "5"];
    let counts = &ids.map(|_| AtomicU64::new(0));
    let stop = &AtomicBool::new(false);
    for id in ids {
        clients[0].create(&key(id)).wait().unwrap();
    }
    let fault_count =
        std::env::var("SESSIONDB_FAULTS").map_or(Fault::ALL.len(), |count| count.parse().unwrap());

    let races = scope(|scope| {
        let stopper = Stop(stop);
        for ((id, count), client) in ids.into_iter().zip(counts).zip(clients.iter().cycle()) {
            scope.spawn(move || write(client, id, count, stop));
            scope.spawn(move || read(clients, id, count, stop));
        }
        let races = scope.spawn(|| race(clients, stop));
        for fault in Fault::ALL.into_iter().cycle().take(fault_count) {
            fault.cause(&mut rig, &mut nodes);
            let before = counts.each_ref().map(|count| count.load(SeqCst));
            eventually("every writer goes on", || {
                counts.iter().zip(before).all(|(count, before)| count.load(SeqCst) > before + 40)
            });
        }
        drop(stopper);
        races.join().unwrap()
    });

    let exports = [0, 1, 2].map(|node| {
        let client = Connect::new().token(TOKEN).open(rig.url(node)).unwrap();
        for (id, count) in ids.into_iter().zip(counts) {
            let count = count.load(SeqCst);
            // Of every four writes, the fourth pops the event of the third.
            let kept =
                (0..count).filter(|index| index % 4 < 2 || (index % 4 == 2 && index + 1 == count));
            let session = until_answered(|| client.get(&key(id)).wait()).unwrap().unwrap();
            assert!(session.events.iter().map(|event| event.id().parse::<u64>().unwrap()).eq(kept));
        }
        assert_eq!(client.get(&key("race")).wait().unwrap().unwrap().event_count(), races);
        let mut export = Command::new(env!("CARGO_BIN_EXE_sessiondb"));
        export.args(["export", &rig.url(node)]).env("SESSIONDB_TOKEN", TOKEN).output().unwrap()
    });
    assert!(exports[0].status.success() && exports[0] == exports[1] && exports[1] == exports[2]);
    eprintln!("writes: {counts:?}, races: {races}");
}

#[test]
fn without_a_quorum_requests_fail_in_time_and_service_returns_by_itself() {
    let mut nats = Nats::start();
    let node = nats.member("node");
    node.create(&key("s")).wait().unwrap();
    let stale = nats.join("stale", |settings| settings.stale_reads = true).unwrap();
    let has_session = || matches!(stale.get(&key("s")).wait(), Ok(Some(_)));
    eventually("the other node has caught up", has_session);
    nats.rig.servers[..2].iter_mut().for_each(Process::kill);
    assert!(has_session(), "a node that may be behind needs no quorum to read");

    let start = Instant::now();
    let read = node.get(&key("s")).wait().map(drop);
    let write = node.append(&key("s"), Event::user("")).wait().map(drop);
    assert!(start.elapsed() < 3 * REQUEST_TIME);
    for result in [read, write] {
        assert!(
            matches!(&result, Err(Error::Unavailable(why)) if why.contains("did not answer in time")),
            "{result:?}"
        );
    }

    nats.rig.servers[0].start();
    assert_eq!(until_answered(|| node.get(&key("s")).wait()).unwrap().unwrap().events, []);
    until_answered(|| node.delete(&key("s")).wait()).unwrap();
}
