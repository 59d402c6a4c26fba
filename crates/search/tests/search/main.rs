//! Search, through the store's public API. The Python tests search what the real frameworks store.

#![allow(clippy::unwrap_used)]

mod files;
mod model;
mod queries;

use sessiondb::{Call, Event, Options, SessionKey, Store, disk::Disk, op};

fn open(disk: &(impl Disk + Clone)) -> Store {
    sessiondb_search::with_search(Options::new()).open_on(disk.clone()).unwrap()
}

fn key(id: &str) -> SessionKey {
    SessionKey::new("app", "user", id)
}

fn add(store: &Store, key: &SessionKey, event: Event) {
    store.append(key, event).create_if_missing().wait().unwrap();
}

fn say(store: &Store, id: &str, text: &str) {
    add(store, &key(id), Event::user(text));
}

fn snippets(search: Call<op::Search>) -> Vec<String> {
    search.wait().unwrap().hits.iter().map(|hit| hit.snippet.to_string()).collect()
}
