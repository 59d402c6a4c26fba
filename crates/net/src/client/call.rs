//! A request that has been encoded once for all its attempts.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Instant,
};

use sessiondb::transport::{Effect, Request, Stamp};

use crate::{per_process::PerProcess, wire};

pub(crate) struct Call {
    pub request: Request,
    /// The request's binary form.
    pub body: Vec<u8>,
    /// The age in this stamp is the one that the call had at `created`.
    stamp: Stamp,
    created: Instant,
}

impl Call {
    /// Gives a write a request id if it has none, so that a retry cannot apply it twice.
    pub fn new(request: Request, mut stamp: Stamp) -> Self {
        if request.access().effect == Effect::Write {
            stamp.request_id.get_or_insert_with(new_request_id);
        }
        Self { body: request.to_binary(), request, stamp, created: Instant::now() }
    }

    pub fn is_write(&self) -> bool {
        self.request.access().effect == Effect::Write
    }

    /// The stamp for an attempt that is sent now.
    pub fn stamp(&self) -> Stamp {
        let mut stamp = self.stamp;
        if let Some(age) = &mut stamp.first_sent_ago {
            *age = age.saturating_add(self.created.elapsed());
        }
        stamp
    }

    /// Makes every later attempt say how long ago the first one was sent. The store refuses a retry
    /// that is so old that it may have forgotten the first attempt.
    pub fn mark_as_retry(&mut self) {
        self.stamp.first_sent_ago.get_or_insert_default();
    }
}

/// Request ids count up from one random number, because drawing one for each write would take a
/// system call.
struct RequestIds {
    first: u128,
    used_count: AtomicU64,
}

fn new_request_id() -> u128 {
    static IDS: PerProcess<RequestIds> = PerProcess::new();
    let ids = IDS.get_or_make(|| RequestIds {
        first: uuid::Uuid::new_v4().as_u128(),
        used_count: AtomicU64::new(0),
    });
    let offset = ids.used_count.fetch_add(1, Relaxed);
    wire::with_same_bytes_prefix(ids.first.wrapping_add(offset.into()))
}
