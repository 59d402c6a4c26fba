//! What every kind of store must do. The replicas' tests run it too.

use sessiondb::{Event, Options, Store, Update, disk::MemoryDisk};
use sessiondb_sim::Comparison;

use crate::key;

pub fn behaves(store: &Store, mut comparison: Comparison) {
    for step in 1..=300 {
        comparison.step(store).unwrap_or_else(|failure| panic!("step {step}: {failure}"));
        (step % 100 == 0).then(|| store.purge().wait().unwrap());
    }
    comparison.survey(store).unwrap();
    let copy = MemoryDisk::default();
    store.backup_on(copy.clone(), |_, _| ()).unwrap();
    comparison.survey(&Options::new().read_only().open_on(copy).unwrap()).unwrap();
    assert_eq!(store.verify().wait().unwrap().problems, [""; 0]);
    concurrent_appends_are_followed_once_each(store);
}

fn concurrent_appends_are_followed_once_each(store: &Store) {
    store.create(&key("s")).wait().unwrap();
    let mut follow = store.follow(&key("s"), 0);
    let append = |_| store.append(&key("s"), Event::user("")).into_future();
    let versions =
        pollster::block_on(futures_util::future::try_join_all((0..200).map(append))).unwrap();
    assert_eq!(versions.iter().map(|version| version.revision).sum::<u64>(), 200 * 201 / 2);
    for position in 1..=200 {
        assert!(
            matches!(follow.wait().unwrap(), Some(Update::Event(event)) if event.position() == position)
        );
    }
    std::thread::scope(|scope| {
        scope.spawn(|| store.delete(&key("s")).wait());
        assert_eq!(follow.wait().unwrap(), Some(Update::Deleted));
    });
}
