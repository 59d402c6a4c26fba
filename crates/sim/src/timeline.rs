//! The states that a store may be found in after a crash.

use std::sync::{Arc, LazyLock, OnceLock};

use sessiondb::{Error, Result, Store, op::Request};

use crate::{
    Failure,
    compare::{Seen, ask, check},
    model::Model,
    workload,
};

static SURVEY: LazyLock<Vec<Request>> = LazyLock::new(workload::survey);

/// The model after some write.
#[derive(Default)]
pub(crate) struct Moment {
    pub model: Model,
    survey: OnceLock<Vec<Result<Seen>>>,
}

impl Moment {
    pub fn new(model: Model) -> Arc<Self> {
        Arc::new(Self { model, survey: OnceLock::new() })
    }

    /// With `may_be_corrupt`, a read may report damage. It may never give other data.
    fn check(&self, found: &[Result<Seen>], may_be_corrupt: bool) -> Result<(), Failure> {
        let expected =
            self.survey.get_or_init(|| SURVEY.iter().map(|read| self.model.read(read)).collect());
        let is_excused =
            |found: &Result<Seen>| may_be_corrupt && matches!(found, Err(Error::Corrupt { .. }));
        let reads = SURVEY.iter().zip(expected).zip(found).filter(|(_, found)| !is_excused(found));
        reads.into_iter().try_for_each(|((read, expected), found)| check(read, expected, found))
    }

    fn matches(&self, found: &[Result<Seen>], may_be_corrupt: bool) -> bool {
        self.check(found, may_be_corrupt).is_ok()
    }
}

/// From the last moment that is known to be durable to the last write that was attempted.
#[derive(Clone)]
pub(crate) struct Timeline {
    pub moments: Vec<Arc<Moment>>,
    /// The index of the last moment that was acknowledged.
    pub acknowledged: usize,
}

impl Timeline {
    pub fn at(moment: Arc<Moment>) -> Self {
        Self { moments: vec![moment], acknowledged: 0 }
    }

    pub fn present(&self) -> Arc<Moment> {
        self.moments[self.acknowledged].clone()
    }

    /// Notes that everything acknowledged is durable.
    pub fn secure(&mut self) {
        self.moments.drain(..std::mem::take(&mut self.acknowledged));
    }

    /// The same moments after a power loss, which may undo what was acknowledged but not durable.
    pub fn without_cache(&self) -> Self {
        Self { acknowledged: 0, ..self.clone() }
    }

    /// The moment that `store` is at. It must be the acknowledged one or a later one. `None` if
    /// several look the same from outside.
    pub fn locate(
        &self,
        store: &Store,
        may_be_corrupt: bool,
    ) -> Result<Option<Arc<Moment>>, Failure> {
        let found: Vec<_> = SURVEY.iter().map(|read| ask(store, read)).collect();
        let allowed = self.moments[self.acknowledged..].iter();
        let mut matching = allowed.filter(|moment| moment.matches(&found, may_be_corrupt));
        let Some(first) = matching.next() else {
            let difference = self.present().check(&found, may_be_corrupt).err().unwrap_or_default();
            return Err(format!(
                "the store is at no allowed moment. Against the acknowledged one, {difference}"
            ));
        };
        Ok(matching.all(|other| other.model == first.model).then(|| first.clone()))
    }
}
