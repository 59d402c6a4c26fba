//! What the holder of a directory serves the other processes with.

use std::sync::{Arc, Weak};

use sessiondb::{Error, Result, op::{self, Pending}, transport::{Backend, Effect, Reply, Request, Stamp}};

use super::member::Member;
use crate::process::{detached, offload};

pub(super) struct Guests(pub Weak<Member>);

impl Backend for Guests {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        Box::pin(async move {
            let member = self.0.upgrade().ok_or(Error::Closed)?;
            let (effect, known) = (request.access().effect, member.engine());
            let is_buffered = member.settings.options.is_buffered();
            let engine = offload(known.is_none(), move || {
                known.or_else(|| member.opened_engine()).ok_or(Error::Closed)
            });
            let engine = engine.await?;
            let reply = engine.clone().call(request, stamp).await?;
            if is_buffered && effect == Effect::Write {
                let flushed = engine.call(op::Flush::default().into(), Stamp::default()).await;
                flushed.map_err(|error| Error::OutcomeUnknown(error.to_string()))?;
            }
            Ok(reply)
        })
    }

    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply> {
        pollster::block_on(detached(Arc::new(Self(self.0.clone())).call(request, stamp)))
    }
}
