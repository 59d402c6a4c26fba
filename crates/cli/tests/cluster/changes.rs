//! The change feed and search are the same on every node.

use sessiondb::{Error, Event, Point};
use sessiondb_sim::Mirror;

use crate::{Nats, key};

#[test]
fn a_reader_goes_on_with_any_node_from_where_another_left_it() {
    let nats = Nats::start();
    let nodes = ["a", "b", "c"].map(|dir| nats.member(dir));
    // A read waits until its node has caught up, and a compaction does not.
    nodes.iter().for_each(|node| assert!(node.get(&key("s")).wait().unwrap().is_none()));
    let (mut mirror, mut consumed_count) = (Mirror::default(), 0);
    for round in 0..12 {
        let [writer, reader, compactor] = [0, 1, 2].map(|step| &nodes[(round + step) % 3]);
        for id in ["s", "t"] {
            let event = Event::user(&format!("word{round}"));
            writer.append(&key(id), event).create_if_missing().wait().unwrap();
        }
        if round == 7 {
            writer.rewind(&key("t"), Point::AfterPosition(2)).wait().unwrap();
        }
        compactor.compact().wait().unwrap();
        mirror.read(reader, Some(1), 1).unwrap();
        consumed_count += reader.changes().consumer("job").map(Result::unwrap).count();
        let hits = reader.search(&format!("word{round}")).wait().unwrap().hits;
        assert_eq!(hits.len(), if round == 7 { 1 } else { 2 });
    }
    mirror.check(&nodes[0]).unwrap();
    assert_eq!((mirror.restart_count, consumed_count), (0, 2 + 23 + 1));

    nodes[0].delete(&key("t")).wait().unwrap();
    nodes[0].purge().wait().unwrap();
    assert!(matches!(nodes[0].changes().consumer("job").next(), Some(Err(Error::StaleCursor(_)))));
}
