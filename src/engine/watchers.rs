//! Wakes those who wait for a change. It hands over no data, so none holds up a writer.

use hashbrown::HashMap;
use tokio::sync::oneshot;

use crate::{SessionKey, model::IdHash, primitives::Mutex};

/// Dropping a sender is what wakes its receiver.
#[derive(Default)]
pub(super) struct Watchers(Mutex<HashMap<Watched, Vec<oneshot::Sender<()>>>>);

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Watched {
    Session(SessionKey),
    /// The app that has this hash.
    App(IdHash),
    Store,
}

impl Watchers {
    pub fn add(&self, watched: Watched) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        let mut watchers = self.0.lock();
        let senders = watchers.entry(watched).or_default();
        if senders.len() == senders.capacity() {
            senders.retain(|sender| !sender.is_closed());
        }
        senders.push(sender);
        receiver
    }

    /// Wakes the watchers of these sessions. A key with no id may stand for all of a user's.
    pub fn wake<'a>(&self, keys: impl Iterator<Item = &'a SessionKey>) {
        let mut watchers = self.0.lock();
        if watchers.is_empty() {
            return;
        }
        let mut woken = Vec::new();
        for key in keys {
            if key.id().is_empty() {
                let is_users = |other: &Watched| matches!(other, Watched::Session(other) if (other.app(), other.user()) == (key.app(), key.user()));
                woken.extend(
                    watchers.extract_if(|other, _| is_users(other)).map(|(_, senders)| senders),
                );
            }
            let changed = [
                Watched::Session(key.clone()),
                Watched::App(IdHash::of(key.app())),
                Watched::Store,
            ];
            woken.extend(changed.iter().filter_map(|watched| watchers.remove(watched)));
        }
        drop(watchers);
    }

    pub fn wake_all(&self) {
        let woken = std::mem::take(&mut *self.0.lock());
        drop(woken);
    }
}
