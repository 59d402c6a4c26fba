//! The commands and barriers that wait to be published.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use sessiondb::{Error, Result};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};

use crate::{
    message::MAX_COMMANDS,
    waiters::{Outcome, Waiter},
};

/// A caller waits for room while this much is queued or being published.
const CAPACITY_BYTES: usize = 256 << 20;
/// The room that a command or a barrier takes beside the command's own bytes.
const OVERHEAD_BYTES: usize = 256;

pub(crate) struct Queue {
    items: Mutex<VecDeque<Item>>,
    item_added: Notify,
    /// One permit for each free byte.
    room: Arc<Semaphore>,
}

struct Item {
    /// The encoded command. A barrier has no bytes.
    bytes: Vec<u8>,
    waiter: Waiter,
    room: OwnedSemaphorePermit,
}

/// What has been taken from the queue to go in one message.
#[derive(Default)]
pub(super) struct Group {
    /// The encoded commands, one after another.
    pub commands: Vec<u8>,
    pub waiters: Vec<Waiter>,
    /// The room that each item took in the queue. Dropping it lets other callers in.
    pub room: Vec<OwnedSemaphorePermit>,
}

impl Queue {
    pub fn new() -> Self {
        Self {
            items: Mutex::default(),
            item_added: Notify::new(),
            room: Arc::new(Semaphore::new(CAPACITY_BYTES)),
        }
    }

    /// Queues an encoded command, and returns where its outcome will arrive.
    pub async fn push_command(&self, bytes: Vec<u8>) -> Result<oneshot::Receiver<Outcome>> {
        let room = self.reserve(bytes.len()).await?;
        let (sender, receiver) = oneshot::channel();
        self.push(Item { bytes, waiter: Waiter::for_command(sender), room });
        Ok(receiver)
    }

    /// Queues a barrier. The receiver is told when the node has come past the barrier's message.
    pub async fn push_barrier(&self) -> Result<oneshot::Receiver<()>> {
        let room = self.reserve(0).await?;
        let (sender, receiver) = oneshot::channel();
        self.push(Item { bytes: Vec::new(), waiter: Waiter::for_barrier(sender), room });
        Ok(receiver)
    }

    pub(super) fn item_count(&self) -> usize {
        self.items.lock().len()
    }

    /// Waits for an item, and takes as many as fit in `max_bytes`. A larger command is taken alone.
    pub(super) async fn take_group(&self, max_bytes: usize) -> Group {
        loop {
            // Callers that are ready to run get the chance to queue their commands first.
            tokio::task::yield_now().await;
            let mut group = Group::default();
            while let Some(item) = self.pop_if(|item| group.has_room_for(item, max_bytes)) {
                group.commands.extend(item.bytes);
                group.waiters.push(item.waiter);
                group.room.push(item.room);
            }
            if !group.waiters.is_empty() {
                debug_assert!(
                    group.commands.len() <= max_bytes || group.command_count() == 1,
                    "a large command shares its message"
                );
                return group;
            }
            self.item_added.notified().await;
        }
    }

    async fn reserve(&self, command_bytes: usize) -> Result<OwnedSemaphorePermit> {
        let size_bytes = (command_bytes + OVERHEAD_BYTES).min(CAPACITY_BYTES) as u32;
        self.room.clone().acquire_many_owned(size_bytes).await.map_err(|_| Error::Closed)
    }

    fn push(&self, item: Item) {
        self.items.lock().push_back(item);
        self.item_added.notify_one();
    }

    /// Drops the first items whose callers have given up, and takes the next if it `fits`.
    fn pop_if(&self, fits: impl Fn(&Item) -> bool) -> Option<Item> {
        let mut items = self.items.lock();
        while items.front()?.waiter.has_given_up() {
            items.pop_front();
        }
        items.pop_front_if(|item| fits(item))
    }
}

impl Group {
    fn has_room_for(&self, item: &Item, max_bytes: usize) -> bool {
        let fits = self.commands.is_empty() || self.commands.len() + item.bytes.len() <= max_bytes;
        fits && self.waiters.len() < MAX_COMMANDS
    }

    fn command_count(&self) -> usize {
        self.waiters.iter().filter(|waiter| waiter.has_command()).count()
    }
}
