//! A write whose call is dropped is never stored after a later call has read the session.

use std::sync::Arc;

use adk_session::SessionService;
use futures_util::FutureExt;
use sessiondb::{
    Result, Store,
    op::Pending,
    transport::{Backend, Effect, Reply, Request, Stamp},
};
use sessiondb_adk::Service;
use tokio::sync::Semaphore;

use crate::{create, event, get};

/// A store whose writes go on without their callers, as a remote store's do, once each has a permit.
struct Delayed {
    store: Store,
    permits: Arc<Semaphore>,
}

impl Backend for Delayed {
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply> {
        if request.access().effect != Effect::Write {
            return self.store.backend().call(request, stamp);
        }
        let write = async move {
            self.permits.acquire().await.unwrap().forget();
            self.store.backend().call(request, stamp).await
        };
        Box::pin(async { tokio::spawn(write).await.unwrap() })
    }

    fn call_blocking(&self, _: Request, _: Stamp) -> Result<Reply> {
        unreachable!("the service never blocks")
    }
}

#[tokio::test]
async fn the_next_call_waits_for_a_dropped_write_even_if_a_call_between_was_dropped_too() {
    let store = Store::in_memory().unwrap();
    let permits = Arc::new(Semaphore::new(1));
    let service = Service::new(Store::from_backend(Delayed { store, permits: permits.clone() }));
    create(&service, "user").await;
    let identity = crate::request().try_identity().unwrap();
    let append = |id| {
        let request =
            adk_session::AppendEventRequest { identity: identity.clone(), event: event(id) };
        service.append_event_for_identity(request)
    };
    assert!(append("sent").now_or_never().is_none());
    assert!(append("never sent").now_or_never().is_none());
    assert!(get(&service).now_or_never().is_none());

    permits.add_permits(10);
    assert_eq!(get(&service.clone()).await.events().len(), 1);
    append("last").await.unwrap();
    let ids: Vec<_> =
        get(&service).await.events().all().into_iter().map(|event| event.id).collect();
    assert_eq!(ids, ["sent", "last"]);
}
