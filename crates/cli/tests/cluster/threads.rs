//! A LangGraph thread is the same on every node.

use sessiondb::Store;
use sessiondb_langgraph::{
    App, Caller, NewChannel, NewCheckpoint, PutOutcome, Query, Serialized, Thread, get, list, put,
    remove,
};

use crate::Nats;

fn thread_on(node: &Store) -> Thread {
    Thread::new(Caller::new(node.clone()), App::new("langgraph", "user_id"), "trip")
}

fn checkpoint(step: u32, notes: &str) -> NewCheckpoint {
    let id_of = |step| format!("1f1ac000-{step:04}-6000-8000-000000000000");
    let value = Some(Serialized::of_text(notes));
    NewCheckpoint {
        namespace: String::new(),
        id: id_of(step),
        parent_id: step.checked_sub(1).map(id_of),
        checkpoint: Serialized::of_text("checkpoint"),
        metadata: Serialized::of_text("{}"),
        channels: vec![NewChannel { name: "notes".into(), version: Some(step.to_string()), value }],
        needs_parent: false,
    }
}

#[test]
fn a_thread_is_written_adopted_and_pruned_through_different_nodes() {
    let nats = Nats::start();
    let nodes = ["a", "b", "c"].map(|dir| nats.member(dir));
    let threads = nodes.each_ref().map(thread_on);
    let notes = |step: u32| format!("{:?}", Vec::from_iter(0..20_000 * (step + 1)));
    nats.runtime.block_on(async {
        for (step, (thread, owner)) in (0..).zip(threads.iter().zip(["", "mei", "tom"])) {
            let outcome = put(thread, owner, &checkpoint(step, &notes(step))).await.unwrap();
            assert!(matches!(outcome, PutOutcome::Stored));
        }
        let newest_first = list(&threads[0], &Query::default()).await.unwrap();
        assert_eq!(newest_first.len(), 3);
        assert!(remove(&threads[0], &newest_first[1..]).await.unwrap());

        for node in &nodes {
            let thread = thread_on(node);
            assert_eq!(list(&thread, &Query::default()).await.unwrap().len(), 1);
            let latest = get(&thread, "", None).await.unwrap().unwrap();
            let bytes = latest.bytes_of(&latest.found.stored.channels[0]);
            assert!(bytes == Serialized::of_text(&notes(2)).bytes);
            let sessions = node.list("langgraph").await.unwrap().sessions;
            assert_eq!(Vec::from_iter(sessions.iter().map(|found| found.key.user())), ["mei"]);
        }
    });
}
