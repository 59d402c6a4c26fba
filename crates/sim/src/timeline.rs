//! The states that a store may be found in after a crash.

use std::sync::{Arc, LazyLock, OnceLock};

use sessiondb::{Error, Result, Store, transport::Request};

use crate::{
    Failure,
    compare::{ask, check, is_same},
    model::Model,
    reply::ExactReply,
    workload,
};

static SURVEY: LazyLock<Vec<Request>> = LazyLock::new(workload::survey);

/// What damage the disk has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Damage {
    None,
    /// A read may fail as corrupt. It may never give other data.
    MayBeReported,
}

/// The model after some write.
#[derive(Default)]
pub(crate) struct ModelState {
    pub model: Model,
    survey: OnceLock<Vec<Result<ExactReply>>>,
}

impl ModelState {
    pub fn new(model: Model) -> Arc<Self> {
        Arc::new(Self { model, survey: OnceLock::new() })
    }

    /// The first read of the survey that `found` has another reply to. Putting that into words is
    /// slow, so it is left to the caller.
    fn first_difference(&self, found: &[Result<ExactReply>], damage: Damage) -> Option<usize> {
        let is_excused = |found: &Result<ExactReply>| {
            damage == Damage::MayBeReported && matches!(found, Err(Error::Corrupt { .. }))
        };
        let mut replies = self.survey().iter().zip(found);
        replies.position(|(expected, found)| !is_excused(found) && !is_same(expected, found))
    }

    fn survey(&self) -> &[Result<ExactReply>] {
        self.survey.get_or_init(|| SURVEY.iter().map(|read| self.model.read(read)).collect())
    }
}

/// From the last state that is known to be durable to the last write that was attempted.
#[derive(Clone)]
pub(crate) struct Timeline {
    pub states: Vec<Arc<ModelState>>,
    /// The index of the last state that was acknowledged.
    pub acknowledged: usize,
}

impl Timeline {
    pub fn at(state: Arc<ModelState>) -> Self {
        Self { states: vec![state], acknowledged: 0 }
    }

    pub fn present(&self) -> Arc<ModelState> {
        self.states[self.acknowledged].clone()
    }

    /// Notes that everything acknowledged is durable.
    pub fn mark_durable(&mut self) {
        self.states.drain(..std::mem::take(&mut self.acknowledged));
    }

    /// The same states after a power loss, which may undo what was acknowledged but not durable.
    pub fn after_power_loss(&self) -> Self {
        Self { acknowledged: 0, ..self.clone() }
    }

    /// The state that `store` is at. It must be the acknowledged one or a later one. `None` if
    /// several look the same from outside.
    pub fn locate(
        &self,
        store: &Store,
        damage: Damage,
    ) -> Result<Option<Arc<ModelState>>, Failure> {
        let found: Vec<_> = SURVEY.iter().map(|read| ask(store, read)).collect();
        let allowed = self.states[self.acknowledged..].iter();
        let mut matching = allowed.filter(|state| state.first_difference(&found, damage).is_none());
        let Some(first) = matching.next() else {
            let present = self.present();
            let describe = |at: usize| check(&SURVEY[at], &present.survey()[at], &found[at]).err();
            let difference = present.first_difference(&found, damage).and_then(describe);
            let difference = difference.unwrap_or_default();
            return Err(format!(
                "the store is in no allowed state. Against the acknowledged one, {difference}"
            ));
        };
        Ok(matching.all(|other| other.model == first.model).then(|| first.clone()))
    }
}
