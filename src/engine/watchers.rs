//! Wakes those who wait for a session to change. It hands over no data, so none holds up a writer.

use hashbrown::HashMap;
use tokio::sync::oneshot;

use crate::{SessionKey, primitives::Mutex};

/// Dropping a sender is what wakes its receiver.
#[derive(Default)]
pub(super) struct Watchers(Mutex<HashMap<SessionKey, Vec<oneshot::Sender<()>>>>);

impl Watchers {
    pub fn add(&self, key: SessionKey) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        let mut watchers = self.0.lock();
        let senders = watchers.entry(key).or_default();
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
                let is_users =
                    |other: &SessionKey| (other.app(), other.user()) == (key.app(), key.user());
                woken.extend(
                    watchers.extract_if(|other, _| is_users(other)).map(|(_, senders)| senders),
                );
            }
            woken.extend(watchers.remove(key));
        }
        drop(watchers);
    }

    pub fn wake_all(&self) {
        let woken = std::mem::take(&mut *self.0.lock());
        drop(woken);
    }
}
